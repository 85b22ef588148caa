import { fromOrt } from "../harness/arrays.js";

/** The engine for anything with ONNX Runtime's JavaScript API. `createSession(file, options)` returns a session of `ort`. */
export const ortEngine = (ort, createSession) => ({
  open: createSession,
  tensor: ({ dtype, data, shape }) => new ort.Tensor(dtype, data, shape),
  read: fromOrt,
  free: (tensor) => tensor.dispose(),
});
