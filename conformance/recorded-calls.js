import { readFileSync } from "node:fs";
import * as tracefuse from "tracefuse";
import { compare, isRecorded, tensorOf } from "./tensors.js";
import { movesData, toleranceOfDtype, toleranceOfResult } from "./tolerances.js";

// A recorded call is `{ name, fn, args, options, out | error, cotangent?, grads? }`.

/** The positions of the tensor arguments that decide a shape. They are closed over, and the others are traced. */
const CONCRETE = {
  "tf.BatchToSpace": [1],
  "tf.BatchToSpaceND": [1, 2],
  "tf.SpaceToBatchND": [1, 2],
  "tf.BroadcastTo": [1],
  "tf.ConcatV2": [1],
  "tf.ConjugateTranspose": [1],
  "tf.EditDistance": [2, 5],
  "tf.Empty": [0],
  "tf.ExpandDims": [1],
  "tf.Reshape": [1],
};
/** Where tracefuse throws on purpose: in JAX these 8-bit integers wrap when they meet a plain number. */
const OVERFLOWS = ["np.multiply/8", "np.subtract/8"];
/** These give a JavaScript boolean, and take nothing that is traced. */
const PREDICATES = ["np.allclose", "np.arrayEqual"];
const NON_FINITE = ["NaN", "Infinity", "-Infinity"];
const TESTS_BITS = ["np.isnan", "np.isinf", "np.isfinite", "np.signbit"];

const isKey = (value) => typeof value?.key === "number";
const holdsTensors = (value) => isRecorded(value) || isKey(value) || (Array.isArray(value) && value.some(holdsTensors));

export const lookUp = (fn) => fn.split(".").reduce((namespace, name) => namespace?.[name], tracefuse);

function decode(value) {
  if (isKey(value)) return tracefuse.random.key(value.key);
  if (isRecorded(value)) return tensorOf(value);
  if (NON_FINITE.includes(value)) return Number(value);
  return Array.isArray(value) ? value.map(decode) : value;
}

/** A call as a function of its tensor arguments, and those arguments. The rest are closed over. */
function callOf({ fn, args, options }) {
  // Of what lstsq gives, only the solution is recorded.
  const target = fn === "linalg.lstsq" ? (...all) => lookUp(fn)(...all)[0] : lookUp(fn);
  if (typeof target !== "function") throw new Error(`There is no function ${fn}.`);
  const settings = Object.entries(options).map(([name, value]) => [name, decode(value)]);
  const trailing = settings.length > 0 ? [Object.fromEntries(settings)] : [];
  const values = args.map(decode);
  if (PREDICATES.includes(fn)) return { f: () => tracefuse.np.array(target(...values, ...trailing)), inputs: [] };
  return {
    f: (...inputs) => target(...values.map((value, i) => inputs[i] ?? value), ...trailing),
    inputs: values.map((value, i) => (holdsTensors(args[i]) && !CONCRETE[fn]?.includes(i) ? value : null)),
  };
}

async function compareAll(got, want, toleranceOf, label) {
  if (!Array.isArray(want)) return compare(got, want, toleranceOf(want.dtype), label);
  if (got?.length !== want.length) throw new Error(`The ${label} should be an array of ${want.length}.`);
  for (const [i, entry] of want.entries()) if (entry) await compareAll(got[i], entry, toleranceOf, `${label}[${i}]`);
}

/** On a GPU a failure shows only when a result is read. */
const readAll = (results) => Promise.all(tracefuse.tree.leaves(results).map((tensor) => tensor.read()));

async function expectError(action, words) {
  try {
    await readAll(action());
  } catch (error) {
    if (error instanceof tracefuse.TracefuseError && error.message.includes(words)) return;
    throw new Error(`The error should hold "${words}", but is: ${error.message}`, { cause: error });
  }
  throw new Error(`There should be an error that holds "${words}".`);
}

/** TensorFlow records no gradient where none flows. Here a float argument then gets zeros. */
const zerosFor = (arg) => (arg?.dtype?.includes("float") ? { ...arg, data: arg.data.map(() => 0) } : null);

async function check(reference, prepare) {
  const { args, out, error, cotangent, grads } = reference;
  const { f, inputs } = callOf(reference);
  const forward = () => prepare(f)(...inputs);
  const pullBack = (primals, seed) => tracefuse.vjp(f, ...primals)[1](seed);
  const backward = () => prepare(pullBack)(inputs, decode(cotangent));
  if (OVERFLOWS.includes(reference.name)) return expectError(forward, "overflows");
  if (error) {
    if (cotangent) await readAll(forward());
    return expectError(cotangent ? backward : forward, error);
  }
  await compareAll(forward(), out, (dtype) => toleranceOfResult(reference, dtype), "result");
  if (!grads) return;
  const wanted = grads.map((entry, i) => entry ?? (reference.fn.startsWith("tf.") ? zerosFor(args[i]) : null));
  await compareAll(backward(), wanted, toleranceOfDtype, "gradient");
}

function beyondWebGpu(reference) {
  const { fn, args, options, out, cotangent, grads } = reference;
  const text = JSON.stringify([args, options, out, cotangent, grads]);
  if (text.includes('"float64"')) return "float64";
  const nonFinite = NON_FINITE.some((word) => JSON.stringify([args, out, grads]).includes(`"${word}"`));
  return nonFinite && !movesData(reference) && !TESTS_BITS.includes(fn) ? "NaN or infinity" : undefined;
}

/** A recorded call as a case. `suites/index.js` says what that is. */
export const caseOf = (reference) => ({
  name: reference.name,
  hasGradients: Boolean(reference.grads),
  beyondWebGpu: beyondWebGpu(reference),
  check: (prepare) => check(reference, prepare),
});

export const readCases = (path) => JSON.parse(readFileSync(path, "utf8")).map(caseOf);
