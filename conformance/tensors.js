import { np } from "tracefuse";

// A recorded tensor is `{ dtype, shape, data }`, flat and row-major, with strings for what JSON cannot hold.

// The runtime has the same table. This copy is what the runtime's is checked against.
const ARRAYS = {
  bool: Uint8Array,
  int8: Int8Array,
  uint8: Uint8Array,
  int16: Int16Array,
  uint16: Uint16Array,
  int32: Int32Array,
  uint32: Uint32Array,
  int64: BigInt64Array,
  float16: Float32Array,
  bfloat16: Float32Array,
  float32: Float32Array,
  float64: Float64Array,
  complex64: Float32Array,
};

export const isRecorded = (value) => typeof value?.dtype === "string" && "data" in value;

/** The elements of a recorded tensor, as `Tensor.data()` would give them. */
export const dataOf = ({ dtype, data }) => ARRAYS[dtype].from(data, dtype === "int64" ? BigInt : Number);

export const tensorOf = (recorded) => np.array(dataOf(recorded), { dtype: recorded.dtype, shape: recorded.shape });

const agrees = (got, want, { rtol, atol }) =>
  Number.isFinite(want) ? Math.abs(got - want) <= atol + rtol * Math.abs(want) : Object.is(got, want);

/** Throws unless `tensor` has the recorded dtype, shape and values. NaN, infinities and int64 must match exactly. */
export async function compare(tensor, recorded, tolerance, label) {
  const type = `${tensor?.dtype}[${tensor?.shape}]`;
  const wantedType = `${recorded.dtype}[${recorded.shape}]`;
  if (type !== wantedType) throw new Error(`The ${label} is ${type}, but should be ${wantedType}.`);
  const got = await tensor.read();
  const want = dataOf(recorded);
  if (got.constructor !== want.constructor || got.length !== want.length) {
    const describe = (data) => `${data.constructor.name}(${data.length})`;
    throw new Error(`The ${label} reads as ${describe(got)}, but should read as ${describe(want)}.`);
  }
  const wrong = want.findIndex((value, i) => !agrees(got[i], value, tolerance));
  if (wrong >= 0) throw new Error(`Element ${wrong} of the ${label} is ${got[wrong]}, but should be ${want[wrong]}.`);
}
