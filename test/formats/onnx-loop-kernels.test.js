import { jit, np, spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";
import { runOnnx } from "../support/onnx-export.js";
import { floats, graph, ints, modelBytes, node, port } from "../support/onnx-graphs.js";
import { sample } from "../support/tensors.js";

// ONNX ops that are imported as loops.

const weights = (name, shape) => floats(name, shape, [...sample(shape, 1).data]);

test.each([
  ["LSTM", 4],
  ["GRU", 3],
])("%s packs its recurrent weights once", (op, gates) => {
  const constants = [weights("w", [1, gates * 64, 16]), weights("r", [1, gates * 64, 64])];
  const nodes = [node(op, "x,w,r", "y", { hidden_size: 64 })];
  const { call } = loadOnnx(modelBytes(graph([port("x", [9, 1, 16])], nodes, "y", constants)));
  const [, loop] = stageText(trace(call, [{ x: spec("float32", [9, 1, 16]) }]), "kernels", {}).split("repeat 9 times");
  expect(loop).toMatch(/product of 1 × 64 .*packed once/);
});

const CLASSES = 3;
const BOXES = 400;

const suppression = modelBytes(
  graph(
    [port("boxes", [1, BOXES, 4]), port("scores", [1, CLASSES, BOXES])],
    [node("NonMaxSuppression", "boxes,scores,most,overlap,least", "y", { center_point_box: 1 })],
    "y",
    [ints("most", [1], [150]), floats("overlap", [1], [0.3]), floats("least", [1], [0])],
  ),
);

test("NonMaxSuppression agrees with ONNX Runtime when it keeps several blocks of boxes", async () => {
  const boxes = { dtype: "float32", ...sample([1, BOXES, 4], 1) };
  boxes.data = Float32Array.from(boxes.data, (value, i) => (i % 4 < 2 ? 8 * value : 0.5 + Math.abs(value)));
  const scores = { dtype: "float32", ...sample([1, CLASSES, BOXES], 2) };
  // No box of the second class passes.
  scores.data = Float32Array.from(scores.data).fill(-1, BOXES, 2 * BOXES);
  const [[wanted]] = (await runOnnx(suppression, [boxes, scores])).results;
  const tensor = ({ data, shape }) => np.array(data, { shape });
  const { y } = jit(loadOnnx(suppression).call)({ boxes: tensor(boxes), scores: tensor(scores) });
  expect(wanted.shape[0]).toBeGreaterThan(2 * 32);
  expect([...y.data()]).toEqual([...wanted.data]);
});

test("NonMaxSuppression calls the host for each class, and not for each box", () => {
  const specs = { boxes: spec("float32", [1, BOXES, 4]), scores: spec("float32", [1, CLASSES, BOXES]) };
  const text = stageText(trace(loadOnnx(suppression).call, [specs]), "kernels", {});
  expect(text.match(/^ *stage:/gm)).toEqual(["stage:", "  stage:", "stage:"]);
});
