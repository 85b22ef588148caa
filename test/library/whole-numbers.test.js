import { grad, np } from "tracefuse";
import { describe, expect, test } from "vitest";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { valuesOf } from "../support/tensors.js";

describe.each(modes)("%s", (_, prepare) => {
  test("astype keeps a whole number exact, and drops a fraction", async () => {
    const toInteger = prepare((n) => np.astype(n, "int32"));
    expect(await valuesOf(toInteger(16777217))).toEqual([16777217]);
    expect(await valuesOf(toInteger(-1.5))).toEqual([-1]);
    expectFailure(() => toInteger(2 ** 31), "number-out-of-range");
    expect(await valuesOf(prepare(() => np.astype([16777217, 2], "int32"))())).toEqual([16777217, 2]);
  });

  test("integer powers have a derivative at zero", async () => {
    const polynomial = (x) => np.power(x, np.arange(4)).mul([7, 5, 3, 2]).sum();
    expect(await valuesOf(prepare(polynomial)(0))).toEqual([7]);
    expect(await valuesOf(prepare(grad(polynomial))(0))).toEqual([5]);
    expect(await valuesOf(prepare(grad((x) => x.pow([0, 1, 2]).sum()))(0))).toEqual([1]);
    expect(await valuesOf(prepare(grad((x, n) => x.pow(n)))(0, 0))).toEqual([0]);
  });
});
