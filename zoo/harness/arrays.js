/** @typedef {{ dtype: string, shape: number[], data: ArrayBufferView }} HostArray A tensor that belongs to no engine. */

export const int64 = (values, shape = [1, values.length]) => ({
  dtype: "int64",
  shape,
  data: BigInt64Array.from(values, BigInt),
});

export const float32 = (values, shape = [values.length]) => ({
  dtype: "float32",
  shape,
  data: Float32Array.from(values),
});

export const bool = (value) => ({ dtype: "bool", shape: [1], data: Uint8Array.of(value) });

/** A tensor of ONNX Runtime or of transformers.js. */
export const fromOrt = ({ type, dims, data }) => ({ dtype: type, shape: [...dims], data });

export function argmax(values) {
  let best = 0;
  for (let i = 1; i < values.length; i++) if (values[i] > values[best]) best = i;
  return best;
}
