import { compile, grad, nn, np, parseIR, spec, special, trace } from "tracefuse";
import { expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";

/** `f` as an artefact that takes `[2, n]`, by way of its IR text. */
async function overRows(f) {
  const graph = trace(f, [spec("float32", [2, "n"])]);
  const method = (await loadFiles(await compile(parseIR(String(graph)))))[graph.name];
  return (...values) => [...method({ data: Float32Array.from(values), shape: [2, values.length / 2] }).data];
}

test("softmax and its relatives accept a named size of 0", async () => {
  const softmax = await overRows((x) => nn.softmax(x));
  expect(softmax()).toEqual([]);
  expect(softmax(3, 3, 0, -Infinity)).toEqual([0.5, 0.5, 1, 0]);
  expect((await overRows((x) => nn.logSoftmax(x)))()).toEqual([]);
  expect((await overRows((x) => special.logsumexp(x, 1)))()).toEqual([-Infinity, -Infinity]);
});

test("a maximum over nothing is its initial value, and without one it is refused", async () => {
  const peak = (x) => np.max(x, { axis: 1, initial: 2 });
  expect((await overRows(peak))()).toEqual([2, 2]);
  const slope = await overRows(grad((x) => peak(x).sum()));
  expect(slope()).toEqual([]);
  expect(slope(5, 5, 0, 1)).toEqual([0.5, 0.5, 0, 0]);
  expect(await overRows((x) => np.max(x, 1))).toThrow(/n >= 1/);
});

test("an infinity that is broadcast along an empty axis adds nothing to an einsum", () => {
  expect(np.einsum("i,i->", np.array([Infinity]), np.zeros([0])).item()).toBe(0);
});
