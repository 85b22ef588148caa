import { compile, debug, lax, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { hasGpu } from "../support/gpu.js";
import { floats, graph, modelBytes, node, port } from "../support/onnx-graphs.js";

const VECTOR = spec("float32", ["n"]);
const positives = (x) => x.get(x.greater(0));
const onGpu = async (f, specs = [VECTOR]) =>
  Object.values(await loadFiles(await compile(f, specs, { target: "webgpu" })))[0];
const sum = (list) => list.reduce((a, b) => a + b, 0);

describe.skipIf(!hasGpu)("an artefact on WebGPU reads back", () => {
  test("the sizes of results, and those in a loop, for calls that overlap", async () => {
    const call = await onGpu(function select(x) {
      const kept = positives(x);
      return [kept.mul(2), lax.map((least) => kept.get(kept.greater(least)).sum(), np.array([4, 0, 2]))];
    });
    const lists = [[1, -2, 3, 5], [-1], Array.from({ length: 900 }, (_, i) => ((i * 37) % 11) - 4), [7]];
    const results = await Promise.all(lists.map((list) => call(Float32Array.from(list))));
    for (const [i, [doubled, totals]] of results.entries()) {
      const above = (least) => lists[i].filter((value) => value > least);
      expect(doubled.shape).toEqual([above(0).length]);
      expect([...doubled.data]).toEqual(above(0).map((value) => 2 * value));
      expect([...totals.data]).toEqual([4, 0, 2].map((least) => sum(above(least))));
    }
  });

  test("sizes that fail a condition, and reports an earlier check first", async () => {
    const call = await onGpu(function pair(x) {
      debug.assert(x.less(100), "too large");
      return positives(x).add(positives(x.neg()));
    });
    await expect(call(Float32Array.of(1, 2, -3, 4))).rejects.toMatchObject({ code: "shape-mismatch" });
    await expect(call(Float32Array.of(1, 200, -3))).rejects.toThrow("too large");
    expect([...(await call(Float32Array.of(1, -3))).data]).toEqual([4]);
  });

  test("the shape that an If gives", async () => {
    const branches = {
      then_branch: graph("", [node("Concat", "x,x", "a", { axis: 0 })], "a"),
      else_branch: graph("", [node("Neg", "x", "b")], "b"),
    };
    const nodes = [
      node("ReduceSum", "x", "total", { keepdims: 0 }),
      node("Greater", "total,zero", "rises"),
      node("If", "rises", "y", branches),
    ];
    const model = loadOnnx(modelBytes(graph([port("x", ["n"])], nodes, "y", [floats("zero", [], [0])])));
    const call = await onGpu(model.call, [{ x: VECTOR }]);
    expect([...(await call({ x: Float32Array.of(1, 2, 3, 4, 5) })).y.data]).toEqual([1, 2, 3, 4, 5, 1, 2, 3, 4, 5]);
    expect([...(await call({ x: Float32Array.of(-1, -2) })).y.data]).toEqual([1, 2]);
  });
});
