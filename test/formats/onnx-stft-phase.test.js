import { jit, np } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { graph, ints, modelBytes, node, port } from "../support/onnx-graphs.js";

/** `atan2` as PyTorch exports it. */
const exportedPhase = (re, im) => Math.atan(im / re) + (re < 0 ? (im > 0 ? Math.PI : -Math.PI) : 0);

test.each([8, 20])("in frames of %i, a real bin has PyTorch's phase, and a cancelled one has no NaN", (length) => {
  const bins = length / 2 + 1;
  const stft = node("STFT", "x,length,,length", "y");
  const main = graph([port("x", [1, length, 1])], [stft], [port("y", [1, 1, bins, 2])], [ints("length", [], [length])]);
  const { call } = loadOnnx(modelBytes(main));
  for (const run of [call, jit(call)]) {
    const phasesOf = (sample) => {
      const x = np.array(Float32Array.from({ length }, sample), { shape: [1, length, 1] });
      const [[frame]] = run({ x }).y.toArray();
      return frame.map(([re, im]) => exportedPhase(re, im));
    };
    expect(phasesOf(() => -1)[0]).toBeCloseTo(Math.PI, 6);
    expect(phasesOf(() => 1)[0]).toBe(0);
    expect(phasesOf((_, i) => (i % 2 ? 1 : -1)).at(-1)).toBeCloseTo(Math.PI, 6);
    expect(phasesOf(() => -1).filter(Number.isNaN)).toEqual([]);
  }
});
