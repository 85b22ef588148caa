import { env, InferenceSession, Tensor } from "tracefuse/ort";
import { fromFloat16, toFloat16 } from "./tensor-proto.js";
import { dataOf } from "./tensors.js";

// Runs a model as a program for ONNX Runtime would.

// A check must compile its models anew.
env.tracefuse.cache = false;

/** A recorded tensor as one of ONNX Runtime's. */
export function ortTensorOf(recorded) {
  const { dtype, shape } = recorded;
  const data = dataOf(recorded);
  return new Tensor(dtype, dtype === "float16" ? Uint16Array.from(data, toFloat16) : data, shape);
}

/** The elements of one of ONNX Runtime's tensors, with a float16 widened. */
export function ortElements({ type, data }) {
  if (type !== "float16") return data;
  return Float32Array.from(new Uint16Array(data.buffer, data.byteOffset, data.length), fromFloat16);
}

/** Pairs of a name and an output, in the model's order. `readInputs` is called only if the model is accepted. */
export async function runThroughOrt(model, readInputs) {
  const session = await InferenceSession.create(model, { intraOpNumThreads: 1 });
  try {
    const feeds = readInputs().map((recorded, i) => [session.inputNames[i], ortTensorOf(recorded)]);
    const outputs = await session.run(Object.fromEntries(feeds));
    return session.outputNames.map((name) => {
      const tensor = outputs[name];
      return [name, { dtype: tensor.type, shape: tensor.dims, read: () => ortElements(tensor) }];
    });
  } finally {
    await session.release();
  }
}
