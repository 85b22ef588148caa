import { FLOAT, graph, modelBytes, node, port } from "./onnx-graphs.js";

/** y = x * w, where the `size` elements of w count up from `first`. With `isRanked` off, the first run compiles it. */
export function scaling(first, size, isRanked = true) {
  const rawData = new Uint8Array(Float32Array.from({ length: size }, (_, i) => first + i).buffer);
  const w = { name: "w", dims: [BigInt(size)], dataType: FLOAT, rawData };
  const x = isRanked
    ? port("x", [size])
    : { name: "x", type: { value: { case: "tensorType", value: { elemType: FLOAT } } } };
  return modelBytes(graph([x], [node("Mul", "x,w", "y")], [port("y", [size])], [w]));
}

/** How many elements a new session of `scaling(first, size)` gets wrong. It refers to nothing else, so its text runs anywhere. */
export async function countWrong({ InferenceSession, Tensor }, model, first, size) {
  const session = await InferenceSession.create(model, { intraOpNumThreads: 1 });
  const { y } = await session.run({ x: new Tensor("float32", new Float32Array(size).fill(2)) });
  const right = y.data.filter((element, i) => element === 2 * (first + i)).length;
  await session.release();
  return size - right;
}
