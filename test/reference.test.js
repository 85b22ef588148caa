import { existsSync, readFileSync } from "node:fs";
import * as tracefuse from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "./support/errors.js";
import { modes } from "./support/targets.js";
import { CLOSE, EXACT, expectTensor, tensorFrom } from "./support/tensors.js";

// Values and gradients recorded from JAX. The README beside the files gives their format and these tolerances.

const folder = new URL("../../shared/reference/", import.meta.url);
const FILES = { "jax-cases.json": 340, "edge-cases.json": 17 };
const DTYPES = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "float32"];
const ABSENT_DTYPE = /"(int64|uint64|float16|bfloat16|float64|complex64)"/;

/** The cases that ask for something that is not built, and must be refused. */
const REFUSED = {
  count: 5,
  applies: ({ fn, options }) => fn === "np.pad" && (options.mode ?? "constant") !== "constant",
};

const names = (text) => new Set(text.trim().split(/\s+/));
const MOVES_DATA = names(`
  np.astype np.reshape np.ravel np.transpose np.swapaxes np.moveaxis np.squeeze np.expandDims np.broadcastTo
  np.concatenate np.stack np.split np.unstack np.pad np.flip np.tile np.take np.takeAlongAxis np.tril np.triu np.where
  np.zeros np.ones np.full np.zerosLike np.onesLike np.fullLike np.eye np.identity np.tri np.max np.min
  lax.select lax.broadcastInDim lax.slice lax.pad lax.rev lax.stopGradient
  np.sort lax.bitcastConvertType random.permutation`);
const SUMS = names("np.sum np.prod np.mean np.var np.std np.matmul np.dot np.tensordot");
const EXACT_NEAR_ZERO = names("np.expm1 np.log1p np.tanh");

function toleranceOf(fn, dtype) {
  if (dtype !== "float32" || MOVES_DATA.has(fn)) return EXACT;
  if (!fn.startsWith("np.") || SUMS.has(fn)) return CLOSE;
  return { rtol: 1e-5, atol: EXACT_NEAR_ZERO.has(fn) ? 0 : 1e-6 };
}

const isTensor = (value) => DTYPES.includes(value?.dtype) && "data" in value;
const isKey = (value) => typeof value?.key === "number";
const holdsTensors = (value) => isTensor(value) || isKey(value) || (Array.isArray(value) && value.some(isTensor));
const plain = ({ dtype, shape, data }) => ({
  dtype,
  shape,
  data: data.map((value) => (dtype === "float32" ? Math.fround(Number(value)) : Number(value))),
});

function decode(value) {
  if (isKey(value)) return tracefuse.random.key(value.key);
  return isTensor(value) ? tensorFrom(plain(value)) : Array.isArray(value) ? value.map(decode) : value;
}

const lookUp = (fn) => fn.split(".").reduce((namespace, name) => namespace?.[name], tracefuse);

/** A case as a function of its tensor arguments, and those arguments. The rest are closed over. */
function callOf({ fn, args, options }) {
  const settings = Object.entries(options).map(([name, value]) => [name, decode(value)]);
  const trailing = settings.length > 0 ? [Object.fromEntries(settings)] : [];
  return {
    f: (...inputs) => lookUp(fn)(...args.map((arg, i) => inputs[i] ?? arg), ...trailing),
    inputs: args.map((arg) => (holdsTensors(arg) ? decode(arg) : null)),
  };
}

async function expectAll(got, want, toleranceFor, label) {
  if (!Array.isArray(want)) return expectTensor(got, plain(want), toleranceFor(want.dtype), label);
  expect(got).toHaveLength(want.length);
  for (const [i, entry] of want.entries()) if (entry) await expectAll(got[i], entry, toleranceFor, `${label}[${i}]`);
}

async function check(reference, prepare) {
  const { fn, out, cotangent, grads } = reference;
  const { f, inputs } = callOf(reference);
  await expectAll(prepare(f)(...inputs), out, (dtype) => toleranceOf(fn, dtype), "result");
  if (!grads) return;
  const pullBack = (primals, seed) => tracefuse.vjp(f, ...primals)[1](seed);
  await expectAll(prepare(pullBack)(inputs, decode(cotangent)), grads, () => CLOSE, "gradient");
}

for (const [file, atLeast] of Object.entries(FILES)) {
  const path = new URL(file, folder);
  if (!existsSync(path)) {
    console.warn(`Skipping the cases from JAX: ${path.pathname} is not there.`);
    test.skip(`${file} is not there`, () => {});
    continue;
  }
  const cases = JSON.parse(readFileSync(path, "utf8")).filter(
    (reference) => lookUp(reference.fn) && !reference.x64 && !ABSENT_DTYPE.test(JSON.stringify(reference)),
  );
  const [refused, supported] = [true, false].map((wanted) => cases.filter((one) => REFUSED.applies(one) === wanted));

  describe(file, () => {
    test(`at least ${atLeast} cases apply`, () => {
      expect(supported.length).toBeGreaterThanOrEqual(atLeast);
      expect(refused.length).toBeLessThanOrEqual(REFUSED.count);
    });

    for (const reference of refused) {
      test(`${reference.name} is refused`, () => {
        const { f, inputs } = callOf(reference);
        expectFailure(() => f(...inputs), "invalid-option", reference.fn);
      });
    }

    describe.each(modes)("%s", (_, prepare) => {
      for (const reference of supported) test(reference.name, () => check(reference, prepare));
    });
  });
}

const runs = new URL("optax-cases.json", folder);
const construct = (call) => (call?.fn ? lookUp(call.fn)(...call.args.map(construct), ...optionsOf(call)) : call);
const optionsOf = ({ options }) => (Object.keys(options).length > 0 ? [options] : []);
const decodeTree = ({ w, b }) => ({ w: decode(w), b: decode(b) });

describe.skipIf(!existsSync(runs)).each(modes)("optax-cases.json, %s", (_, prepare) => {
  for (const run of existsSync(runs) ? JSON.parse(readFileSync(runs, "utf8")) : []) {
    test(run.name, async () => {
      const optimizer = construct(run.optimizer);
      const step = prepare((params, state, grads) => {
        const [updates, next] = optimizer.update(grads, state, params);
        return [tracefuse.optim.applyUpdates(params, updates), next];
      });
      let params = decodeTree(run.params);
      let state = optimizer.init(params);
      for (const [i, grads] of run.grads.entries()) {
        [params, state] = step(params, state, decodeTree(grads));
        for (const name of ["w", "b"])
          await expectTensor(params[name], plain(run.steps[i][name]), CLOSE, `${name} at step ${i}`);
      }
    });
  }
});
