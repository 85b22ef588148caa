import { grad, np } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "./support/errors.js";
import { modes } from "./support/targets.js";

describe.each(modes)("%s", (_, prepare) => {
  test("astype keeps a whole number exact, and drops a fraction", () => {
    const toInteger = prepare((n) => np.astype(n, "int32"));
    expect(toInteger(16777217).item()).toBe(16777217);
    expect(toInteger(-1.5).item()).toBe(-1);
    expectFailure(() => toInteger(2 ** 31), "number-out-of-range");
    expect(prepare(() => np.astype([16777217, 2], "int32"))().toArray()).toEqual([16777217, 2]);
  });

  test("integer powers have a derivative at zero", () => {
    const polynomial = (x) => np.power(x, np.arange(4)).mul([7, 5, 3, 2]).sum();
    expect(prepare(polynomial)(0).item()).toBe(7);
    expect(prepare(grad(polynomial))(0).item()).toBe(5);
    expect(prepare(grad((x) => x.pow([0, 1, 2]).sum()))(0).item()).toBe(1);
    expect(prepare(grad((x, n) => x.pow(n)))(0, 0).item()).toBe(0);
  });
});
