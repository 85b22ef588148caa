import { join } from "node:path";
import { grad, lax, linalg, nn, np, parseIR, random, spec, trace, vmap } from "tracefuse";
import { irFiles, readIrFiles } from "../../../dist/cli/files/ir.js";
import { DTYPES } from "../../../dist/compiler/ir/dtype.js";
import { fixture, fixturesIn } from "../fixtures.js";
import { EDGES } from "../mutate/bytes.js";
import { changeList, textMutator, textOf } from "../mutate/text.js";
import { assertThat, mustWork } from "../oracle.js";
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
  assertThat(again === text, `The text changes when it is read and printed.\n${text}${again}`);
}

/** `text` with the types that `error` says it should have, if that is what is wrong. */
function retyped(text, { reason = "", position }) {
  const [, results] = /^@.* returns (.*), not /.exec(reason) ?? [];
  if (results) return text.replace(/(?<=^func .*-> ).*?(?=(?: optimized)? \{)/m, () => `(${results})`);
  const [, types] = / gives (.*) here, /.exec(reason) ?? [];
  if (!types) return text;
  const lines = text.split("\n");
  return lines
    .map((line, i) => (i + 1 === position.line ? line.replace(/(?<= : )[^:]*\]/, () => types) : line))
    .join("\n");
}

/** Most changes to an op change its type. Fixing the types that follow lets the change get past the verifier. */
function parseMending(text, tries = 20) {
  try {
    return parseIR(text);
  } catch (error) {
    const mended = retyped(text, error);
    if (mended === text || tries === 0) throw error;
    return parseMending(mended, tries - 1);
  }
}

/** Changes the operands and attributes of one op, and nothing else. */
function mutateOp(text, choices) {
  const found = [...text.matchAll(/(?<== [\w.]+ ).*(?= : )/g)];
  const withAttributes = found.filter(([middle]) => middle.includes("{"));
  const { 0: middle = "", index = 0 } = choices.pick(choices.chance(0.7) ? withAttributes : found) ?? {};
  const changed = middle.replace(/(?<![\w%.])-?\d+(?![\w.])|\[[^[\]]*\]|%\w+/g, (part) => {
    if (!choices.chance(0.35)) return part;
    if (part[0] === "%") return choices.pick(text.slice(0, index).match(/%\w+/g) ?? [part]);
    const changeSize = (size) => choices.pick([0, 1, 2, 3, -1, `${size} + 1`, "n", choices.pick(EDGES)]);
    if (part[0] !== "[") return changeSize(part);
    const items = part.slice(1, -1).split(", ");
    const at = choices.below(items.length);
    return `[${(choices.chance(0.3) ? changeList(items, choices) : items.with(at, changeSize(items[at]))).join(", ")}]`;
  });
  return text.slice(0, index) + changed + text.slice(index + middle.length);
}

const mutateAnywhere = textMutator("model.ir", WORDS);

export const ir = {
  count: 50,
  seeds: () => [
    ...fixturesIn("passes").flatMap((file) => textOf(fixture(`passes/${file}`)).split(/^\/\/ -----\n/m)),
    ...tracedGraphs().map((graph) => withoutPositions(String(graph))),
  ],
  mutate: (text, choices) =>
    choices.chance(0.5) ? { "model.ir": Buffer.from(mutateOp(text, choices)) } : mutateAnywhere(text, choices),
  async read(input) {
    const graph = parseMending(textOf(input["model.ir"]));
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
      : { ...mutateAnywhere(text, choices), "model.safetensors": weights },
  read: (input, folder) => checkPrinting(readIrFiles(join(folder, "model.ir"), textOf(input["model.ir"]))),
};
