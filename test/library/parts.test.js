import { readFileSync } from "node:fs";
import * as tracefuse from "tracefuse";
import { describe, expect, test } from "vitest";
import { hasGpu } from "../support/gpu.js";
import { expectTensor } from "../support/tensors.js";

// Layers, losses, samplers, image and signal functions against what JAX, optax and Flax gave: see the script beside the data.

const { grad, jit, np, Tensor, tree, vmap } = tracefuse;
const cases = JSON.parse(readFileSync(new URL("../fixtures/jax/parts.json", import.meta.url), "utf8"));

function decode(value) {
  if (value?.constructor !== Object) return value;
  if (!value.data) return Object.fromEntries(Object.entries(value).map(([name, field]) => [name, decode(field)]));
  const { data, shape, dtype } = value;
  if (dtype !== "complex64") return np.array(data, { shape, dtype });
  const pairs = np.array(data, { shape: [...shape, 2] });
  return tracefuse.lax.complex(pairs.get("...", 0), pairs.get("...", 1));
}

/** The call of a case as a function of its tensor arguments, and those. */
function callOf({ fn, args, options, factory }) {
  const member = fn.split(".").reduce((namespace, name) => namespace[name], tracefuse);
  const f = factory ? member(...factory) : member;
  const given = args.map(decode);
  const settings = Object.keys(options).length > 0 ? [decode(options)] : [];
  const call = (tensors) => tree.leaves(f(...given.map((arg, i) => tensors[i] ?? arg), ...settings));
  return [call, given.map((arg) => (arg instanceof Tensor ? arg : null))];
}

const score = (results) =>
  results
    .flatMap((x) => [np.real(x), np.imag(x)])
    .map((part, i) => part.ravel().mul(np.arange(part.size).astype(part.dtype).add(i).cos()).sum())
    .reduce((sum, term) => sum.add(term));

function gradientOf(call, wrt) {
  const withChosen = (tensors, chosen) => tensors.map((x, i) => chosen[wrt.indexOf(i)] ?? x);
  return (tensors) => grad((chosen) => score(call(withChosen(tensors, chosen))))(wrt.map((i) => tensors[i]));
}

async function expectAll(got, wanted) {
  expect(got).toHaveLength(wanted.length);
  for (const [i, expected] of wanted.entries()) {
    const tolerance = { float64: { rtol: 1e-10, atol: 1e-12 }, int32: { rtol: 0, atol: 0 } }[expected.dtype] ?? {
      rtol: 1e-4,
      atol: 1e-5,
    };
    await expectTensor(got[i], { ...expected, data: expected.data.map(Number) }, tolerance, `result ${i}`);
  }
}

const isFirstOfItsFunction = (recorded) => cases.find(({ fn }) => fn === recorded.fn) === recorded;

describe.each(cases.map((recorded, i) => [`${recorded.fn} (case ${i})`, recorded]))("%s", (_, recorded) => {
  const { results, wrt, gradients } = recorded;
  const [call, tensors] = callOf(recorded);
  const gradient = gradientOf(call, wrt);
  const both = (given) => [...call(given), ...(wrt.length > 0 ? gradient(given) : [])];
  const wanted = [...results, ...gradients];

  test("eagerly", () => expectAll(both(tensors), wanted));

  if (!isFirstOfItsFunction(recorded)) return;

  test("under jit and vmap", async () => {
    const batch = tensors.map((x) => x && np.stack([x.dtype === "uint32" ? x.add(1) : x.mul(2), x]));
    await expectAll(
      jit(vmap(both))(batch).map((x) => x.get(1)),
      wanted,
    );
  });

  test.skipIf(!hasGpu)("on WebGPU", () => expectAll(jit(call, { target: "webgpu" })(tensors), results));
});
