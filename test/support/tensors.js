import { np } from "tracefuse";
import { expect } from "vitest";

export const EXACT = { rtol: 0, atol: 0 };
export const CLOSE = { rtol: 1e-4, atol: 1e-5 };

export const sizeOf = (shape) => shape.reduce((a, b) => a * b, 1);

/** The elements of a tensor on any device, as a plain array. */
export const valuesOf = async (tensor) => Array.from(await tensor.read());

/** Checks a tensor against `{ data, shape?, dtype? }`. NaN and infinities must match exactly. */
export async function expectTensor(tensor, { data, shape, dtype }, { rtol, atol } = EXACT, label = "the result") {
  if (shape) expect(tensor.shape, `the shape of ${label}`).toEqual(shape);
  if (dtype) expect(tensor.dtype, `the dtype of ${label}`).toBe(dtype);
  const got = await valuesOf(tensor);
  expect(got.length, `the size of ${label}`).toBe(data.length);
  const agrees = (value, want) =>
    Number.isFinite(want) ? Math.abs(value - want) <= atol + rtol * Math.abs(want) : Object.is(value, want);
  const wrong = got.findIndex((value, i) => !agrees(value, data[i]));
  if (wrong >= 0) expect.fail(`Element ${wrong} of ${label} is ${got[wrong]}, but should be ${data[wrong]}.`);
}

/** Repeatable float32 values between -1 and 1, as `{ shape, data }`. */
export function sample(shape, seed = 1) {
  let state = Math.imul(seed, 0x9e3779b1);
  const next = () => {
    state = (Math.imul(state, 1664525) + 1013904223) | 0;
    return Math.fround(state / 2 ** 31);
  };
  return { shape, data: Array.from({ length: sizeOf(shape) }, next) };
}

export const tensorFrom = ({ data, shape, dtype }) => np.array(data, { shape, dtype });

/** Every index into `shape`, in row-major order. */
export const indicesOf = (shape) =>
  shape.reduce((heads, size) => heads.flatMap((head) => Array.from({ length: size }, (_, i) => [...head, i])), [[]]);

export const offsetOf = (shape, index) => index.reduce((offset, i, axis) => offset * shape[axis] + i, 0);

/** `{ shape, data }` with `element(index)` at each index. */
export const tabulate = (shape, element) => ({ shape, data: indicesOf(shape).map(element) });

export const elementAt = ({ shape, data }, index) => data[offsetOf(shape, index)];
