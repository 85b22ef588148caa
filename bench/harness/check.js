import { seededRandom } from "../workloads/arrays.js";

const SAMPLES = 2048;

/**
 * Throws unless `actual` agrees with `expected`: an array, compared in full, or a lazy `{ length, at(index) }`,
 * compared at its ends and at a sample. An error is measured against the value's size plus the typical size, so
 * that a value which cancels to almost zero does not need more digits than float32 has.
 */
export function checkOutput(actual, expected, tolerance = 2e-5) {
  if (!(actual instanceof Float32Array) || actual.length !== expected.length) {
    const got = `${actual?.constructor.name}(${actual?.length})`;
    throw new Error(`wrong output: expected Float32Array(${expected.length}), but got ${got}`);
  }
  const notFinite = actual.findIndex((value) => !Number.isFinite(value));
  if (notFinite >= 0) throw new Error(`wrong output: element ${notFinite} is ${actual[notFinite]}`);

  const indices = Symbol.iterator in expected ? [...expected.keys()] : sampleIndices(expected.length);
  const values = indices.map((index) => expected.at(index));
  const typical = Math.sqrt(values.reduce((sum, value) => sum + value * value, 0) / values.length);
  indices.forEach((index, sample) => {
    const value = values[sample];
    if (Math.abs(actual[index] - value) <= tolerance * (Math.abs(value) + typical)) return;
    throw new Error(`wrong output: element ${index} is ${actual[index]}, but should be ${value}`);
  });
}

function sampleIndices(length) {
  const random = seededRandom(length);
  return [0, length - 1, ...Array.from({ length: SAMPLES }, () => Math.floor(random() * length))];
}
