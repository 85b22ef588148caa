import { channelsFirst, mapValues } from "../../workloads/arrays.js";
import { encodeModel } from "./encode.js";
import * as models from "./models.js";

/** What the web and native builds have in common. `openSession(bytes, options)` returns a session of `ort`. */
export function sessionPrograms(ort, openSession) {
  const toTensor = ({ data, shape }) => new ort.Tensor(data, shape);

  async function onnx({ bytes, calls, constants }, options) {
    const session = await openSession(bytes, options);
    // A tensor only wraps its host array; `session.run` copies it in each time.
    const feeds = new Map(calls.map((inputs) => [inputs, mapValues({ ...inputs, ...constants }, toTensor)]));
    return {
      run: async (inputs) => (await session.run(feeds.get(inputs)))[session.outputNames[0]].data,
      release: () => session.release(),
    };
  }

  /** A program that runs the graph whose one output `build(op, values, data)` gives. */
  const model = (build) => (data, options) => {
    const signature = { inputs: data.calls[0], constants: data.constants };
    const bytes = encodeModel(signature, (op, values) => ({ output: build(op, values, data) }));
    return onnx({ bytes, calls: data.calls }, options);
  };

  const programs = {
    onnx,
    matmul: model(models.matmul),
    convolution: channelsFirst(model(models.convolution)),
    depthwise: channelsFirst(model(models.depthwise)),
    attention: { MatMul: model(models.attention), MultiHeadAttention: model(models.fusedAttention) },
  };
  return { toTensor, model, programs };
}
