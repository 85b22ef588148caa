import { jit, lax, nn, random } from "../../dist/library/index.js";
import { shortestTimes } from "./time.js";

// Each sweep times one function at neighbouring sizes, among them powers of two and sizes that leave part of a vector over.

const AROUND_512 = [496, 500, 511, 512, 513, 528];
const AROUND_1024 = [1000, 1023, 1024, 1025, 1040];
const FEW = [2, 3, 4, 5, 6, 7, 8, 9];
const NHWC = { dimensionNumbers: ["NHWC", "HWIO", "NHWC"] };

const matmul = (a, b) => a.matmul(b);
const product = (dtype, f = matmul) => ({
  f,
  dtype,
  sizes: AROUND_512,
  shapes: (n) => [
    [64, n],
    [n, n],
  ],
  work: (n) => n * n,
});
const ofSquare = (f) => ({ f, sizes: AROUND_1024, shapes: (n) => [[n, n]], work: (n) => n * n });
const ofShortRows = (f) => ({ f, sizes: FEW, shapes: (n) => [[40_000, n]], work: (n) => n });

/** `shapes` gives the arguments of `f` at one of `sizes`, and `work` a number that its time should be in proportion to. */
export const SWEEPS = Object.entries({
  "matmul-float32": product("float32"),
  "matmul-float64": product("float64"),
  "matmul-int32": product("int32"),
  "matmul-transposed": product("float32", (a, b) => a.matmul(b.T)),
  "vector-times-matrix": { ...ofSquare(matmul), shapes: (n) => [[n], [n, n]] },
  "matrix-times-vector": { ...ofSquare(matmul), shapes: (n) => [[n, n], [n]] },
  transpose: ofSquare((x) => x.T),
  "add-transposed": ofSquare((x) => x.add(x.T)),
  "sum-rows": ofSquare((x) => x.sum({ axis: 1 })),
  "sum-columns": ofSquare((x) => x.sum({ axis: 0 })),
  "sum-columns-float64": { ...ofSquare((x) => x.sum({ axis: 0 })), dtype: "float64" },
  "argmax-columns": ofSquare((x) => x.argmax({ axis: 0 })),
  "softmax-rows": ofSquare((x) => nn.softmax(x)),
  "softmax-columns": ofSquare((x) => nn.softmax(x, { axis: 0 })),
  "softmax-short-rows": ofShortRows((x) => nn.softmax(x)),
  "transpose-short-rows": ofShortRows((x) => x.T),
  "convolution-few-outputs": {
    f: (x, w) => lax.convGeneralDilated(x, w, [1, 1], "SAME", NHWC),
    sizes: FEW,
    shapes: (n) => [
      [1, 48, 48, 32],
      [3, 3, 32, n],
    ],
    work: (n) => n,
  },
}).map(([name, sweep]) => ({ name, ...sweep }));

/** For each size of a sweep: its time, and its `slowdown` per unit of work relative to its faster neighbour. */
export function runSweep({ f, dtype = "float32", sizes, shapes, work }) {
  const compiled = jit(f);
  const runs = sizes.map((size) => {
    const inputs = shapes(size).map((shape) => random.uniform(random.key(size), { shape }).mul(9).astype(dtype));
    return () => [compiled(...inputs)];
  });
  const times = runs.map((run) => shortestTimes([run], 2)[0]);
  const rates = times.map((time, i) => time / work(sizes[i]));
  return sizes.map((size, i) => ({
    size,
    time: times[i],
    slowdown: rates[i] / Math.min(rates[i - 1] ?? Infinity, rates[i + 1] ?? Infinity),
  }));
}
