import { expect, test } from "vitest";
import { InferenceSession, Tensor } from "../../dist/ort/index.js";
import { graph, modelBytes, node, port } from "../support/onnx-graphs.js";

// What real libraries rely on, beyond ONNX Runtime's documents. `npm run clients` runs the libraries themselves.

test("one element of any rank is taken for a scalar input, and two are not", async () => {
  const model = modelBytes(graph([port("x", [1, 2]), port("factor", [])], [node("Mul", "x,factor", "y")], "y"));
  const session = await InferenceSession.create(model);
  const x = new Tensor("float32", [1, 2], [1, 2]);
  for (const dims of [[], [1], [1, 1]]) {
    const { y } = await session.run({ x, factor: new Tensor("float32", [3], dims) });
    expect([y.dims, [...y.data]]).toEqual([
      [1, 2],
      [3, 6],
    ]);
  }
  await expect(session.run({ x, factor: new Tensor("float32", [3, 4]) })).rejects.toThrow("must have the shape []");
  await session.release();
});
