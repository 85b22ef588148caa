import { describe, expect, test } from "vitest";
import { DTYPE_NAMES, DTYPES, isFloat, isHalf } from "../../compiler/ir/dtype.ts";
import { elementsOf } from "../../compiler/ir/elements.ts";
import { Emitter } from "../../compiler/ops/emitter.ts";
import { kindsWhere, newBuilder, PRIMITIVES } from "../../compiler/ops/index.ts";
import { RULES } from "../../formats/export/onnx/rules/index.ts";
import { expectExportAgrees } from "../support/onnx-export.js";

const REAL_DTYPES = DTYPE_NAMES.filter((dtype) => dtype !== "complex64");
const RTOL = { float16: 2e-3, bfloat16: 1e-2, float32: 4e-6, float64: 1e-13 };
const LEAST_NORMAL = { float32: 2 ** -126, bfloat16: 2 ** -126, float64: 2 ** -1022 };

/** onnxruntime-web takes no bfloat16 from JavaScript, so the 16-bit floats go in and out as float32. */
const atEdge = (dtype) => (isHalf(dtype) ? "float32" : dtype);
const tensor = (dtype, shape, values) => ({ dtype: atEdge(dtype), shape, data: elementsOf(dtype, values) });

/** Sixteen values of `dtype` at which ops go wrong. */
function hardValues(dtype) {
  const { lowest, highest, bits } = DTYPES[dtype];
  if (isFloat(dtype))
    return [0, 1, -1, 0.5, -2.5, 1e-6, -0.3, 0.999, 3.5, -30, 7.25, 300, 5e9, NaN, Infinity, -Infinity];
  const large = dtype === "int64" ? [2n ** 53n + 1n, 2n ** 31n + 5n] : [highest - 1, Math.floor(highest / 3)];
  return [0, 1, -1, 2, -2, 3, -7, 8, 13, bits - 1, bits, 100, lowest, highest, ...large];
}

/** Checks, in one model, every op that `use` tries and that takes such operands. */
async function expectOpsAgree(dtype, inputs, use) {
  const b = new Emitter(newBuilder("ops"));
  const parameters = inputs.map(({ dtype, shape }) => b.builder.addParameter({ dtype, shape }));
  const results = [];
  const labels = [];
  const attempt = (kind, operands, attributes) => {
    try {
      for (const result of b.emit(kind, operands, attributes)) {
        results.push(b.convert(result, atEdge(result.type.dtype)));
        labels.push(`${kind} ${JSON.stringify(attributes) ?? ""}`);
      }
    } catch (error) {
      if (!["dtype-mismatch", "unsupported-dtype"].includes(error.code)) throw error;
    }
  };
  use(attempt, b, ...parameters.map((x) => b.convert(x, dtype)));
  expect(results.length).toBeGreaterThan(15);
  const tolerance = { rtol: RTOL[dtype] ?? 0, atol: LEAST_NORMAL[dtype] ?? 0 };
  await expectExportAgrees(b.builder.finalize(results), inputs, { ...tolerance, labels });
}

/** The ops that `prepareForExport` leaves none of. */
const PREPARED_AWAY = [
  ...["attention", "composite", "checkpoint", "custom_derivative", "custom_linear", "stop_gradient"],
  ...["complex", "real", "imag", "dequantize"],
  // It refuses a graph that has this one.
  "bind_size",
];

test("every primitive has a rule, is gone before the writer runs, or is refused", () => {
  expect([...Object.keys(RULES), ...PREPARED_AWAY, ...kindsWhere(({ lowered }) => lowered)].sort()).toEqual(
    [...PRIMITIVES.keys()].sort(),
  );
});

test.each(["float64", "int64"])("ONNX Runtime's optimizer skips no step of two conversions from %s", async (dtype) => {
  const values = dtype === "int64" ? hardValues(dtype) : [-2, 300.7, -40000.5, 70001, 3e9, 1 / 3];
  await expectOpsAgree(dtype, [tensor(dtype, [values.length], values)], (attempt, b, x) => {
    for (const first of REAL_DTYPES)
      for (const second of REAL_DTYPES) attempt("convert", [b.convert(x, first)], { dtype: second });
  });
});

describe.each(REAL_DTYPES)("in ONNX Runtime, on %s", (dtype) => {
  const values = hardValues(dtype);

  test("elementwise ops give the interpreter's results", async () => {
    const inputs = [tensor(dtype, [16, 1], values), tensor(dtype, [16], values)];
    await expectOpsAgree(dtype, inputs, (attempt, b, x, y) => {
      for (const { name, arity, elementwise, attributes } of PRIMITIVES.values()) {
        const isPlain = elementwise && arity < 3 && Object.keys(attributes).length === 0;
        if (isPlain && name in RULES) attempt(name, [x, y].slice(0, arity));
      }
      attempt("select", [b.op("lt", [x, y]), x, y]);
      for (const other of REAL_DTYPES) for (const kind of ["convert", "bitcast"]) attempt(kind, [y], { dtype: other });
    });
  });

  test("reductions, products and ops that move elements do too", async () => {
    const small = Array.from({ length: 60 }, (_, i) => (i * 7) % 5);
    const inputs = [tensor(dtype, [4, 4], values), tensor(dtype, [1, 5, 3, 4], small)];
    await expectOpsAgree(dtype, inputs, (attempt, b, x, image) => {
      const ints = (shape, data) => b.op("const", [], { dtype: "int32", shape, data: Int32Array.from(data) });
      const rows = ints([4], [-1, 2, 2, 9]);
      const columns = ints([4], [0, 3, 3, 1]);
      const nothing = b.narrow(x, 0, 0, 0);
      for (const name of ["sum", "prod", "min", "max", "and", "or"]) {
        for (const axes of [[0], [1], [0, 1]]) attempt(`reduce_${name}`, [x], { axes });
        attempt(`reduce_${name}`, [nothing], { axes: [0], allow_empty: true });
      }
      for (const axis of [0, 1]) {
        for (const kind of ["argmin", "argmax", "cumsum", "cumprod", "cummin", "cummax"]) attempt(kind, [x], { axis });
        attempt("sort", [x, b.iota([4, 4], axis)], { axis });
        attempt("sort", [image, b.iota(image.type.shape, axis + 1)], { axis: axis + 1 });
        attempt("gather", [x, rows], { axes: [axis] });
      }
      attempt("gather", [x, rows, columns], { axes: [1, 0] });
      for (const combine of ["set", "add", "mul", "min", "max"]) {
        // A 16-bit product is rounded once, not at each update, so its factors are ones that leave nothing to round.
        const updates = combine === "mul" && isHalf(dtype) ? b.full(x.type, 2) : x;
        attempt("scatter", [x, updates, rows], { axes: [1], combine });
        attempt("scatter", [x, b.reshape(b.narrow(x, 0, 3, 1), [4]), rows, columns], { axes: [0, 1], combine });
      }
      const starts = [b.scalar(7, "int32"), b.scalar(-2, "int32")];
      attempt("dynamic_slice", [x, ...starts], { shape: [2, 3] });
      attempt("dynamic_update_slice", [x, b.slice(x, [0, 1], [2, 3]), ...starts]);
      attempt("pad", [x, b.scalar(1, dtype)], { low: [1, 0], high: [0, 2], interior: [2, 1] });
      attempt("pad", [nothing, b.scalar(1, dtype)], { low: [1, 0], high: [0, 2], interior: [2, 1] });
      attempt("reverse", [x], { axes: [0, 1] });
      attempt("slice", [x], { start: [1, 0], shape: [2, 2], step: [2, 3] });
      attempt("concatenate", [x, nothing, x], { axis: 0 });
      const geometry = { window: [1, 2, 2, 1], strides: [1, 2, 1, 1], dilation: [1, 2, 1, 1] };
      attempt("windows", [image], geometry);
      attempt("overlap_add", [b.op("windows", [image], geometry)], { ...geometry, shape: image.type.shape });
      attempt("matmul", [image, b.transpose(image, [0, 1, 3, 2])]);
      const kernel = b.reshape(b.narrow(b.reshape(image, [60]), 0, 3, 48), [2, 2, 2, 6]);
      attempt("conv", [image, kernel], { strides: [2, 1], dilation: [1, 2], groups: 2 });
    });
  });
});
