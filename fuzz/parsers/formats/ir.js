import { join } from "node:path";
import { grad, lax, linalg, nn, np, parseIR, random, spec, trace, vmap } from "tracefuse";
import { irFiles, readIrFiles } from "../../../dist/cli/ir-files.js";
import { DTYPES } from "../../../dist/compiler/ir/dtype.js";
import { fixture, fixturesIn } from "../fixtures.js";
import { textMutator, textOf } from "../mutate/text.js";
import { insist, mustWork } from "../oracle.js";
import { runGraph } from "../run-graph.js";
import { mutateSafetensors } from "./arrays.js";

const WORDS = [
  ...Object.entries(DTYPES).flatMap(([name, { short }]) => [short, `"${name}"`]),
  ..."n min max floordiv true false null optimized tensor neg exp add pow rem lt and shift_left real reduce_max reduce_or argmax cumprod".split(
    " ",
  ),
];

/** Functions of one matrix, for the ops that the texts in test/passes lack. */
const FUNCTIONS = [
  (x) => ({ rows: [x.get("1:", "::-1"), null], picked: x.get([0, 1], [2, 0]) }),
  (x) => x.at([1, 0]).add(1),
  (x) => np.concatenate([np.pad(x, 1), np.ones([2, 6])]),
  (x) => [np.argsort(x), np.argmax(x, 1), np.cumsum(x, { axis: 1 })],
  (x) => np.fft.irfft(np.fft.rfft(x)),
  (x) => np.convolve(x.get(0), x.get(1, ":2")),
  (x) => lax.scan((sum, row) => [sum.add(row), sum], np.zeros([4]), x),
  (x) =>
    lax.whileLoop(
      (y) => y.sum().less(50),
      (y) => y.abs().add(1),
      x,
    ),
  (x) =>
    lax.cond(
      x.sum().greater(0),
      (y) => y.neg(),
      (y) => y.exp(),
      x,
    ),
  (x) => lax.dynamicSlice(x, [np.argmin(x), 1], [1, 2]),
  (x) => linalg.cholesky(x.get(":2", ":2")),
  (x) => x.add(random.uniform(random.key(1), { shape: [4] })),
  grad((x) => nn.softmax(x).get([0]).square().sum()),
  vmap((row) => np.where(row.greater(0), row.astype("int64"), 2)),
];

export const tracedGraphs = () =>
  FUNCTIONS.flatMap((f) => [3, "n"].map((rows) => trace(f, [spec("float32", [rows, 4])])));

// Source positions would tie the seeds to where the repository lies.
const withoutPositions = (text) => text.replace(/ +loc\(.*\)/g, "");

function checkPrinting(graph) {
  const text = String(graph);
  const again = mustWork("Its own text", () => String(parseIR(text, { weights: graph.weights })));
  insist(again === text, `The text changes when it is read and printed.\n${text}${again}`);
}

export const ir = {
  count: 150,
  seeds: () => [
    ...fixturesIn("passes").flatMap((file) => textOf(fixture(`passes/${file}`)).split(/^\/\/ -----\n/m)),
    ...tracedGraphs().map((graph) => withoutPositions(String(graph))),
  ],
  mutate: textMutator("model.ir", WORDS),
  async read(input) {
    const graph = parseIR(textOf(input["model.ir"]));
    checkPrinting(graph);
    await runGraph(graph);
  },
};

export const irWeights = {
  count: 200,
  onDisk: true,
  seeds() {
    const w = np.arange(1100).astype("float32");
    const files = irFiles(
      "model.ir",
      trace((x) => x.matmul(w.reshape([2, 550])), [spec("float32", ["n", 2])]),
    );
    return [{ text: withoutPositions(files.get("model.ir")), weights: files.get("model.safetensors") }];
  },
  mutate: ({ text, weights }, choices) =>
    choices.chance(0.5)
      ? { "model.ir": Buffer.from(text), "model.safetensors": mutateSafetensors(weights, choices) }
      : { ...textMutator("model.ir", WORDS)(text, choices), "model.safetensors": weights },
  read: (input, folder) => checkPrinting(readIrFiles(join(folder, "model.ir"), textOf(input["model.ir"]))),
};
