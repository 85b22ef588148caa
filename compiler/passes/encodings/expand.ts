import { isFloat } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { type Dequantization, decodedShape } from "../../ops/primitives/dequantize.ts";
import { ENCODINGS } from "../../ops/primitives/encodings.ts";
import { any, op, pattern } from "../pattern.ts";

/** Lowers a `dequantize` to `(unpack(stored) - zero) * scale`, for export formats that have no such op. */
export const inlineDequantize = pattern(
  "InlineDequantize",
  op("dequantize", any("stored"), any("zero"), any("scale")),
  ({ stored, zero, scale }, b, root) => {
    const { encoding } = root.attributes as Dequantization;
    const { fields, expand } = ENCODINGS[encoding];
    const { shape } = stored.type;
    const repeated = fields === 1 ? stored : b.broadcast(b.reshape(stored, [...shape, 1]), [...shape, fields]);
    const values = b.reshape(expand(b, repeated), decodedShape(shape, encoding));
    const { dtype } = scale.type;
    const working = (x: Value): Value => b.convert(x, isFloat(dtype) ? "float32" : dtype);
    return b.convert(b.mul(b.sub(working(values), working(zero)), working(scale)), dtype);
  },
);
