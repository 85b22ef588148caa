import { lax, namedScope, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { stageText } from "../../compiler/stages.ts";

const f32 = (...shape) => spec("float32", shape);
const text = (f, args, options = {}) => stageText(trace(f, args), "kernels", options);

test("a kernel shows its ops by scope and line, and its buffers by shape", () => {
  const shown = text((x, w) => namedScope("layer", () => x.matmul(w).tanh()), [f32("batch", 8), f32(8, 4)]);
  expect(shown).toMatch(/ops at "kernels-stage\.test\.js":9: "layer\/matmul", "layer\/tanh"/);
  expect(shown).toContain("reads: b0: f32[batch, 8], b1: f32[8, 4]\n  writes: b2: f32[batch, 4]");
  expect(shown).not.toContain("not fused");
});

test.each([
  [/a product reads .*used more than once/, (x) => x.exp().matmul(x)],
  [/a reduction joins only/, (x) => x.matmul(x).sum()],
  [/reduced over other axes/, (x) => x.sum({ axis: 1 }).max()],
  [/read at other elements/, (x) => x.matmul(x).get("1:").exp()],
  [/it is broadcast/, (x) => np.stack([x, x]).add(x.matmul(x))],
  [/in pieces/, (x) => np.concatenate([x, x]).exp()],
  [/needs a later result/, (x) => x.matmul(x).add(x.T.matmul(x))],
  [/a loop or a branch/, (x) => lax.foriLoop(0, 3, (_, s) => s.matmul(s), x).exp()],
])("a fusion that stops says why: %s", (why, f) => {
  const stops = text(f, [f32(8, 8)]).match(/not fused with kernel \d+, which writes b\d+: .*/g);
  expect(stops.join("\n")).toMatch(why);
});

test("the limit of a target on buffers is named as the reason", () => {
  const args = [Array.from({ length: 12 }, () => f32(8))];
  const sum = (xs) => xs.reduce((a, b) => a.add(b));
  expect(text(sum, args, { target: "webgpu" })).toContain("more buffers than the target allows");
  expect(text(sum, args)).not.toContain("not fused");
});
