import { readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { runInNewContext } from "node:vm";
import { beforeAll, expect, test } from "vitest";
import { HIDDEN, weights } from "../../examples/gru/weights.ts";
import { evaluateArtefact } from "../support/artefacts.js";
import { execute, MAIN, useFolders } from "../support/cli.js";

const fileAt = (path) => fileURLToPath(new URL(path, import.meta.url));
const folder = useFolders()();
const artefact = join(folder, "out/effect.js");
const sigmoid = (x) => 1 / (1 + Math.exp(-x));
const block = (n) => Float32Array.from({ length: 128 }, (_, i) => 0.8 * Math.sin((128 * n + i) / 9));

/** The effect in plain JavaScript, as a function of one sample. */
function plainGru(mix) {
  let hidden = new Array(HIDDEN).fill(0);
  return (x) => {
    const fromInput = (row) => weights.input[row] * x + weights.inputBias[row];
    const fromHidden = (row) =>
      hidden.reduce((sum, h, j) => sum + weights.recurrent[row * HIDDEN + j] * h, weights.recurrentBias[row]);
    hidden = hidden.map((h, i) => {
      const reset = sigmoid(fromInput(i) + fromHidden(i));
      const update = sigmoid(fromInput(HIDDEN + i) + fromHidden(HIDDEN + i));
      return (1 - update) * Math.tanh(fromInput(2 * HIDDEN + i) + reset * fromHidden(2 * HIDDEN + i)) + update * h;
    });
    return (1 - mix) * x + mix * hidden.reduce((sum, h, i) => sum + weights.output[i] * h, 0);
  };
}

const near = (values) => Array.from(values, (value) => expect.closeTo(value, 5));

beforeAll(async () => {
  const flags = ["--carry", "hidden=hidden", "--inline", "--out", "out"];
  const compiling = execute(folder, process.execPath, [
    MAIN,
    "compile",
    fileAt("../../examples/gru/effect.ts"),
    ...flags,
  ]);
  expect(await compiling).toMatchObject({ status: 0 });
});

test("the worklet follows a plain GRU from block to block, and starts afresh after silence", () => {
  let Processor;
  runInNewContext(readFileSync(fileAt("../../examples/gru/worklet.js"), "utf8").replace(/^import .*/, ""), {
    loadSync: evaluateArtefact(readFileSync(artefact, "utf8")).loadSync,
    AudioWorkletProcessor: class {},
    registerProcessor: (_, registered) => (Processor = registered),
  });
  const processor = new Processor();
  const output = new Float32Array(128);
  const parameters = { mix: Float32Array.of(0.75) };
  for (const blocks of [5, 1]) {
    const reference = plainGru(0.75);
    for (let n = 0; n < blocks; n++) {
      processor.process([[block(n)]], [[output]], parameters);
      expect([...output]).toEqual(near(Array.from(block(n), (x) => reference(x))));
    }
    processor.process([[]], [[output]], parameters);
  }
});

test("run allocates nothing over 100,000 blocks", async () => {
  const args = ["--expose-gc", fileAt("../fixtures/count-allocations.js"), artefact, "100000"];
  const { idle, run, wasteful } = JSON.parse((await execute(folder, process.execPath, args)).stdout);
  // Measuring takes about 2 KB itself, give or take a few objects. One object for each block would be over 1 MB.
  const allocates = ({ bytes, collections }) => collections > 0 || bytes - idle.bytes > 1000;
  expect(allocates(run), JSON.stringify(run)).toBe(false);
  expect(allocates(wasteful)).toBe(true);
});
