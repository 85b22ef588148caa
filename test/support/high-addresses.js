// Runs a program of each kind of kernel with its memory pushed up by pages that are never touched, and prints what differs
// from the interpreter. It is a process of its own, since a wasm memory never shrinks.
import { checkNumerics, compile, debug, initThreads, jit, lax, nn, np, random, spec, tree } from "tracefuse";
import { Heap } from "../../dist/runtime/wasm/heap.js";

let seed = 0;
const normal = (...shape) => random.normal(random.key(seed++), { shape });
const layout = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };
const conv = (x, w, options) => lax.convGeneralDilated(x, w, [1, 1], "SAME", { ...layout, ...options });
const dense = normal(600, 40);
const filters = normal(3, 3, 32, 32);
const taps = normal(3, 3, 1, 32);
const narrow = (x) => x.mul(20).astype("int8").astype("int32");

function printing(x) {
  debug.print("first", x.get(0, ":3").astype("int32"));
  return checkNumerics(x.exp(), "exp");
}

/** Each is a function and its argument, whose first axis may be symbolic. */
const PROGRAMS = {
  "loop nests": [(x) => [x.tanh().mul(x), x.T.add(1), x.greater(0)], normal(301, 259)],
  reductions: [(x) => [x.sum(), x.max({ axis: 0 }), nn.softmax(x), np.argmax(x, { axis: 1 })], normal(301, 259)],
  "packed weights": [(x) => nn.relu(x.matmul(dense)), normal(101, 600)],
  products: [(x) => x.matmul(x.T.tanh()), normal(70, 600)],
  "integer products": [(x) => narrow(x).matmul(narrow(x.T)), normal(70, 130)],
  convolutions: [(x) => conv(x, filters.get(":2")), normal(2, 13, 13, 32)],
  depthwise: [(x) => conv(x, taps, { featureGroupCount: 32 }), normal(2, 30, 30, 32)],
  winograd: [(x) => conv(x, filters), normal(2, 24, 24, 32)],
  sort: [(x) => [np.sort(x), np.argsort(x), np.cumsum(x, { axis: 1 })], normal(9, 700)],
  fourier: [(x) => np.abs(np.fft.rfft(x)), normal(20, 360)],
  "gather and scatter": [
    (x) => {
      const at = np.arange(300).mul(7).astype("float32").sin().abs().mul(99).astype("int32");
      return [x.get(":", at), x.at(":", at).add(1)];
    },
    normal(40, 100),
  ],
  loops: [(x) => lax.scan((sum, row) => [sum.mul(0.5).add(row), sum], np.zeros([300]), x), normal(40, 300)],
  routines: [(x) => lax.scan((sum, row) => [sum.add(row), sum], np.zeros([3]), x), normal(900, 3)],
  copies: [(x) => [x, np.pad(x, 2), np.concatenate([x, np.flip(x)], { axis: 1 })], normal(61, 67)],
  "checks and prints": [printing, normal(61, 67)],
};

const GIB = 2 ** 30;
const MARGIN = 64;
/** Where memory of `bytes` begins: so that 2 GiB falls at several places within it, below it, and so that it ends the 4 GiB. */
const basesFor = (bytes) =>
  [...[1, 3, 5, 7, 0].map((eighths) => 2 * GIB - (bytes * eighths) / 8), 4 * GIB - MARGIN - bytes].map(
    (base) => Math.floor(base / 64) * 64,
  );

let [heap, ballast, highest] = [];
const { allocate, evict } = Heap.prototype;
Heap.prototype.allocate = function (bytes) {
  const block = allocate.call(this, bytes);
  [heap, highest] = [this, Math.max(highest, block.address + block.bytes)];
  return block;
};
Heap.prototype.evict = function (block) {
  if (block !== ballast) evict.call(this, block);
};

function startHeapAt(base) {
  if (ballast) ballast.heap.free(ballast);
  heap.evictAll();
  heap.raiseBudget(4 * GIB);
  ballast = base > 0 ? heap.allocate(base - MARGIN) : undefined;
  highest = 0;
}

const print = console.log;
const printed = [];
console.log = (line) => printed.push(line);
const observed = (run) => {
  printed.length = 0;
  return { arrays: run(), lines: printed.join() };
};
const arraysOf = (result) => tree.leaves(result).map((leaf) => leaf.data());

const faults = [];
let runs = 0;
function compare(label, got, wanted) {
  runs++;
  const close = (array, i) =>
    array.every((value, j) => Math.abs(value - got.arrays[i][j]) <= 2e-3 + 1e-4 * Math.abs(value));
  if (got.lines !== wanted.lines || !wanted.arrays.every(close)) faults.push(label);
}

function throughJit(label, f, x, wanted, options) {
  const compiled = jit(f, options);
  const run = () => observed(() => arraysOf(compiled(x)));
  run();
  startHeapAt(0);
  run();
  for (const base of basesFor(highest - MARGIN)) {
    startHeapAt(base);
    compare(`${label}, jit from ${base}`, run(), wanted);
    if (highest <= 2 * GIB) faults.push(`${label} stayed below 2 GiB`);
  }
  startHeapAt(0);
}

/** The calls of an artefact lie above its statics, so a manifest that claims more of those moves them up. */
async function asArtefact(label, f, x, wanted, { specs, threads }) {
  const { files } = await compile((input) => f(input), specs ?? [x], { name: "model", threads, inline: true });
  for (const base of [2 * GIB - 4 * x.size - 4096, 3 * GIB]) {
    const source = files["model.js"].replace(/(staticBytes:)\d+/, `$1${base}`);
    if (source === files["model.js"]) throw new Error("The manifest has no staticBytes.");
    const model = await (await import(`data:text/javascript,${encodeURIComponent(source)}`)).load();
    const plain = () => [model.main({ data: x.data(), shape: x.shape })].flat().map(({ data }) => data);
    compare(`${label}, artefact from ${base}`, observed(plain), wanted);
    const { inputs, outputs, run } = model.main.prepare(specs ? { n: x.shape[0] } : {});
    inputs.input.set(x.data());
    const prepared = () => run() ?? Object.values(outputs);
    compare(`${label}, prepared from ${base}`, observed(prepared), wanted);
    if (Object.values(outputs).at(-1).byteOffset < base) faults.push(`${label} stayed low as an artefact`);
    if (threads > 1 && model.threads !== threads) faults.push(`${label} had no workers`);
    model.close?.();
  }
}

await initThreads(2);
for (const [name, [f, x]] of Object.entries(PROGRAMS)) {
  const wanted = observed(() => arraysOf(jit(f, { target: "interpreter" })(x)));
  const symbolic = [spec("float32", ["n", ...x.shape.slice(1)])];
  for (const [label, options] of [
    [name, {}],
    [`${name} with named sizes and threads`, { specs: symbolic, threads: 2 }],
  ]) {
    throughJit(label, f, x, wanted, options);
    await asArtefact(label, f, x, wanted, options);
  }
}
print(JSON.stringify({ runs, faults }));
