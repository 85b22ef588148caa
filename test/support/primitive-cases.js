import { DTYPES } from "../../compiler/ir/dtype.ts";
import { elementsOf, joinParts } from "../../compiler/ir/elements.ts";
import { Emitter } from "../../compiler/ops/emitter.ts";
import { newBuilder, PRIMITIVES } from "../../compiler/ops/index.ts";

const words = (text) => text.trim().split(/\s+/);
/** The elementwise ops of `count` operands that take no attributes. */
const plainOps = (count) =>
  [...PRIMITIVES.values()]
    .filter(
      ({ elementwise, arity, attributes }) => elementwise && arity === count && Object.keys(attributes).length === 0,
    )
    .map(({ name }) => name);
const UNARY = [...new Set([...plainOps(1), "real", "imag", "stop_gradient"])];
const BINARY = plainOps(2).filter((name) => name !== "complex");

function edgeValues(dtype) {
  const { kind, lowest, highest } = DTYPES[dtype];
  if (kind === "float" || kind === "complex")
    return [0, 2.5, NaN, -0, -1, 0.375, Infinity, -3.5, 1, NaN, -Infinity, 300];
  return [0, 7, lowest, 0, -1, 2, highest, -7, 1, 3, 65, 33];
}

function tensorOf(dtype, shape, values) {
  const real = elementsOf(dtype === "complex64" ? "float32" : dtype, values);
  return { dtype, shape, data: dtype === "complex64" ? joinParts(real, real.toReversed()) : real };
}

/** A graph of every op without regions that takes `dtype`, with inputs at the edges of its meaning and a label for each result. */
export function primitivesIn(dtype) {
  const b = new Emitter(newBuilder(dtype));
  const inputs = [];
  const results = [];
  const labels = [];
  const input = (...description) => {
    const tensor = tensorOf(...description);
    inputs.push(tensor);
    return b.builder.addParameter({ dtype: tensor.dtype, shape: tensor.shape }, `x${inputs.length}`);
  };
  const attempt = (kind, operands, attributes = {}) => {
    try {
      for (const result of b.emit(kind, operands, attributes)) {
        results.push(result);
        labels.push(`${kind} ${JSON.stringify({ ...attributes, data: undefined })}`);
      }
    } catch (error) {
      if (!/dtype/.test(error.code)) throw error;
    }
  };
  const edges = edgeValues(dtype);
  const [row, column, x] = [[12], [12, 1], [3, 4]].map((shape) => input(dtype, shape, edges));
  const small = input(dtype, [3, 4], [3, 1, 1, 2, -2, 0, 3, 3, 1, -1, 2, -3]);
  const none = input(dtype, [3, 0], []);
  const [rows, columns] = [
    [1, -1, 1, 3, 2, 1],
    [2, 0, 2, 1, 4, 2],
  ].map((values) => input("int32", [6], values));
  const [low, high] = [-5, 9].map((value) => input("int32", [], [value]));
  const updates = input(dtype, [6], [1, 2, 3, 4, 5, 0]);
  const shaped = (value, shape) => b.op("reshape", [value], { shape });

  for (const kind of UNARY) attempt(kind, [row]);
  for (const kind of BINARY) attempt(kind, [column, row]);
  for (const other of ["bool", "uint8", "int16", "uint32", "int64", "float16", "bfloat16", "float32"]) {
    attempt("convert", [row], { dtype: other });
    attempt("bitcast", [small], { dtype: other });
  }
  for (const word of ["first", "second", "xor"]) attempt("threefry", [row, column, row], { word });
  attempt("select", [input("bool", [3, 1], [1, 0, 1]), x, small]);
  attempt("complex", [x, small]);
  attempt("const", [], inputs[0]);
  for (const value of edges.slice(1, 7)) attempt("arith.constant", [], { ...tensorOf(dtype, [], [value]), shape: [2] });
  attempt("iota", [], { shape: [2, 3], axis: 1 });
  attempt("dim", [], { size: 5 });
  attempt("transpose", [x], { order: [1, 0] });
  attempt("broadcast", [column], { shape: [2, 12, 2] });
  attempt("reverse", [x], { axes: [1] });
  attempt("slice", [x], { start: [1, 1], shape: [2, 2], step: [1, 2] });
  for (const each of [x, none])
    attempt("pad", [each, input(dtype, [], [1])], { low: [1, 2], high: [0, 1], interior: [1, 1] });
  attempt("concatenate", [x, none, small], { axis: 1 });
  attempt("dynamic_slice", [x, low, high], { shape: [2, 2] });
  attempt("dynamic_update_slice", [x, shaped(updates, [2, 3]), high, low]);
  attempt("gather", [x, columns, rows], { axes: [1, 0] });
  attempt("gather", [x, columns], { axes: [1] });
  for (const combine of ["set", "add", "mul", "min", "max"])
    attempt("scatter", [x, updates, columns, rows], { axes: [1, 0], combine });
  const geometry = { window: [1, 2], strides: [1, 1], dilation: [1, 2] };
  attempt("windows", [x], geometry);
  attempt("windows", [x], { ...geometry, window: [2, 2], strides: [1, 2], dilation: [1, 1] });
  attempt("overlap_add", [shaped(small, [2, 3, 1, 2])], { ...geometry, shape: [2, 5] });
  for (const name of words("sum prod min max and or")) {
    attempt(`reduce_${name}`, [x], { axes: [1] });
    attempt(`reduce_${name}`, [none], { axes: [1], allow_empty: true });
  }
  for (const kind of words("argmin argmax cumsum cumprod cummin cummax")) attempt(kind, [x], { axis: 1 });
  for (const kind of words("argmin argmax")) attempt(kind, [small], { axis: 1 });
  attempt("sort", [row, b.iota([12], 0)], { axis: 0 });
  attempt("matmul", [shaped(small, [2, 2, 3]), shaped(small, [2, 3, 2])]);
  attempt("matmul", [none, shaped(none, [0, 3])]);
  attempt("conv", [shaped(small, [1, 6, 2]), shaped(small, [2, 1, 6])], { strides: [2], dilation: [3], groups: 2 });
  attempt("conv", [small, shaped(small, [4, 3])], { strides: [], dilation: [], groups: 1 });
  attempt("fft", [small, small]);
  attempt("rfft", [small]);
  for (const length of [6, 7]) attempt("irfft", [small, small], { length });
  return { graph: b.builder.finalize(results), inputs, labels };
}
