import { checkGrads, lax, np, special, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { erfinv } from "../../compiler/loops/math/reference.ts";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

describe.each(modes)("%s", (mode, prepare) => {
  const dtypes = ["int8", "uint32", ...(mode === "webgpu" ? [] : ["uint8", "int16", "uint16", "int32"])];

  test.each(dtypes)("shifts of %s agree with BigInt, for counts of any size", async (dtype) => {
    const width = Number(/\d+/.exec(dtype)[0]);
    const wrap = (value) => Number((dtype.startsWith("u") ? BigInt.asUintN : BigInt.asIntN)(width, value));
    const values = [0n, 1n, -1n, 0x5a5a5a5an, -0x35n, 1n << BigInt(width - 1)];
    const counts = [0, 1, 5, width - 1, width, width + 1, 33, -1].map(BigInt);
    const shifts = [
      [lax.shiftLeft, (x, by) => x << by],
      [lax.shiftRightLogical, (x, by) => BigInt.asUintN(width, x) >> by],
      [lax.shiftRightArithmetic, (x, by) => BigInt.asIntN(width, x) >> by],
    ];
    const table = (x, by) => shifts.map(([shift]) => [shift(x, by), shift(x, 3), shift(x, 40)]);
    const results = prepare(table)(
      np.array(values.map(wrap), { dtype, shape: [6, 1] }),
      np.array(counts.map(wrap), { dtype }),
    );
    for (const [i, [, exact]] of shifts.entries()) {
      for (const [j, all] of [counts, [3n], [40n]].entries()) {
        const data = values.flatMap((x) => all.map((by) => wrap(exact(x, by < 0n ? 64n : by))));
        await expectTensor(results[i][j], { dtype, data });
      }
    }
  });

  test("a bitcast reads the bytes as a typed array does", async () => {
    const bytes = Int8Array.of(1, -2, 3, -64, 0, 0, -128, 63);
    const casts = (x) => [
      lax.bitcastConvertType(x, "uint8"),
      lax.bitcastConvertType(x.reshape(4, 2), "int16"),
      lax.bitcastConvertType(x.reshape(2, 4), "float32"),
      lax.bitcastConvertType(lax.bitcastConvertType(x.reshape(2, 4), "uint32"), "int16"),
    ];
    const results = prepare(casts)(np.array(bytes));
    for (const [i, Type] of [Uint8Array, Int16Array, Float32Array, Int16Array].entries()) {
      await expectTensor(results[i], { data: [...new Type(bytes.buffer)] });
    }
  });
});

test("a bitcast can be batched", () => {
  expect(vmap((x) => lax.bitcastConvertType(x, "int32"))(np.array([1, -2])).toArray()).toEqual([
    0x3f800000, -0x40000000,
  ]);
});

test("floats cannot be shifted, and a wider dtype needs the bytes for it", () => {
  expectFailure(() => np.leftShift(np.array([1]), 1), "dtype-mismatch", /np.leftShift/);
  expectFailure(() => lax.bitcastConvertType(new Uint8Array(3), "int32"), "shape-mismatch", /last axis of 4/);
});

test("the reference erfinv gives SciPy's values", () => {
  const known = [
    [1e-30, 8.862269254527581e-31],
    [0.1, 0.08885599049425769],
    [-0.5, -0.4769362762044699],
    [0.9, 1.1630871536766743],
    [0.999, 2.326753765513524],
    [0.9999999403953552, 3.8325068569007104],
    [0.9999999999999991, 5.686128441310391],
  ];
  for (const [x, y] of known) expect(erfinv(x) / y).toBeCloseTo(1, 13);
});

test("erfinv has its derivatives", () => {
  checkGrads(special.erfinv, [np.array([-0.7, 0, 0.3])]);
});
