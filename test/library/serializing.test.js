import { jit, np } from "tracefuse";
import { expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";

const saved = (tree) => JSON.parse(JSON.stringify(tree));

test.each([
  ["float32", [1.5, Number.NaN, -Infinity, -0], [1.5, "NaN", "-Infinity", "-0"]],
  ["int64", [1n, -2n, 3n, 2n ** 53n + 1n], [1, -2, 3, "9007199254740993"]],
  ["bool", [true, false, false, true], [true, false, false, true]],
  ["complex64", [1, 2, 3, 4], [1, 0, 2, 0, 3, 0, 4, 0]],
])("JSON holds every value of %s", (dtype, values, data) => {
  expect(saved({ w: np.array(values, { dtype, shape: [2, 2] }) })).toEqual({ w: { dtype, shape: [2, 2], data } });
});

test("JSON refuses a tensor whose values cannot be read", () => {
  expectFailure(() => jit(saved)(np.ones([2])), "traced-value");
  const gone = np.ones([2]);
  gone.dispose();
  expectFailure(() => saved(gone), "disposed-tensor");
});

test("structuredClone refuses a tensor", () => {
  expect(() => structuredClone({ w: np.ones([2]) })).toThrow("A tensor cannot be cloned");
});
