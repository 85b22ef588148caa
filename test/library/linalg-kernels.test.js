import { grad, jit, linalg, np, vmap } from "tracefuse";
import { describe, expect, test, vi } from "vitest";
import { expectFailure } from "../support/errors.js";

// Wasm's own kernels, at sizes that take several blocks. Residuals are worked out here, on arrays of rows.

const matrix = (m, n, at) => Array.from({ length: m }, (_, i) => Array.from({ length: n }, (_, j) => at(i, j)));
const noise = (i, j) => ((Math.sin(i * 12.9898 + j * 78.233 + 1) * 43758.5453) % 1) / 2;
const transposed = (a) => matrix(a[0].length, a.length, (i, j) => a[j][i]);
const times = (a, b) => matrix(a.length, b[0].length, (i, j) => a[i].reduce((sum, x, k) => sum + x * b[k][j], 0));
const identity = (n) => matrix(n, n, (i, j) => +(i === j));
const largest = (a) => a.flat().reduce((most, x) => Math.max(most, Math.abs(x)), 0);
const gap = (a, b) => largest(a.map((row, i) => row.map((x, j) => x - b[i][j])));
const skewness = (q) => gap(times(transposed(q), q), identity(q[0].length));
const scaleColumns = (a, factors) => a.map((row) => Array.from(factors, (factor, j) => row[j] * factor));
const tensorOf = (a, dtype) => np.array(Float64Array.from(a.flat()), { dtype }).reshape(a.length, a[0].length);

function rowsOf(x) {
  const data = x.data();
  const [m, n = 1] = x.shape;
  return matrix(m, n, (i, j) => data[i * n + j]);
}

/** Each is symmetric if it is square. `far` is an exponent near the end of the dtype's range. */
const KINDS = {
  dense: (i, j) => noise(i, j) + noise(j, i),
  zero: () => 0,
  ones: () => 1,
  "rank two": (i, j) => noise(i, 0) * noise(j, 0) - noise(i, 1) * noise(j, 1),
  repeated: (i, j) => +(i === j) + noise(i, 0) * noise(j, 0),
  clustered: (i, j, { epsilon }) => +(i === j) + 8 * epsilon * (noise(i, j) + noise(j, i)),
  Wilkinson: (i, j) => (i === j ? Math.abs((i % 21) - 10) : +(Math.abs(i - j) === 1)),
  "zero diagonal": (i, j) => +(Math.abs(i - j) === 1),
  Hilbert: (i, j) => 1 / (i + j + 1),
  graded: (i, j, { far }) => (noise(i, j) + noise(j, i)) * 2 ** (-far * (((i * 7) % 10) / 20 + ((j * 7) % 10) / 20)),
  "graded and definite": (i, j) => 0.5 ** Math.abs(i - j) * 0.1 ** (((i * 7) % 10) + ((j * 7) % 10)),
  tiny: (i, j, { far }) => (noise(i, j) + noise(j, i)) * 2 ** -far,
  huge: (i, j, { far }) => (noise(i, j) + noise(j, i)) * 2 ** far,
};

const PRECISIONS = [
  { dtype: "float32", epsilon: 2 ** -23, far: 110 },
  { dtype: "float64", epsilon: 2 ** -52, far: 980 },
];

// biome-ignore format: pairs
const SHAPES = [[5, 5], [67, 67], [90, 41], [41, 90]];

describe.each(PRECISIONS)("in $dtype", (precision) => {
  const { dtype, epsilon } = precision;
  const bound = 100 * epsilon;
  const expectProduct = (a, ...factors) =>
    expect(gap(factors.reduce(times), a)).toBeLessThanOrEqual(bound * largest(a) * Math.sqrt(a.length));

  test.each(Object.entries(KINDS))("eigh, svd, qr and lu factor a matrix: %s", (_, at) => {
    for (const [m, n] of SHAPES) {
      const x = tensorOf(
        matrix(m, n, (i, j) => at(i, j, precision)),
        dtype,
      );
      const a = rowsOf(x);
      const [u, s, vh] = linalg.svd(x);
      const values = [...s.data()];
      expect(values).toEqual(values.map(Math.abs).sort((p, q) => q - p));
      expect([...linalg.svdvals(x).data()]).toEqual(values);
      expectProduct(a, scaleColumns(rowsOf(u), values), rowsOf(vh).slice(0, values.length));
      const [q, r] = linalg.qr(x, { mode: "complete" }).map(rowsOf);
      expectProduct(a, q, r);
      for (const basis of [rowsOf(u), rowsOf(vh), q]) expect(skewness(basis)).toBeLessThan(bound);
      const [p, l, upper] = linalg.lu(x).map(rowsOf);
      expectProduct(a, p, l, upper);
      expect(largest(l)).toBe(1);
      if (m !== n) continue;
      const [w, v] = linalg.eigh(x);
      expect(w.data()).toEqual(w.data().toSorted());
      expectProduct(a, scaleColumns(rowsOf(v), w.data()), transposed(rowsOf(v)));
      expect(skewness(rowsOf(v))).toBeLessThan(bound);
    }
  });

  test("the small values of a graded matrix keep their digits", () => {
    // D K D, where K is 0.5^|i - j|. The determinant of K is 0.75^(n - 1).
    const n = 20;
    const scale = (i) => 2 ** (-2 * ((i * 7) % n));
    const a = matrix(n, n, (i, j) => 0.5 ** Math.abs(i - j) * scale(i) * scale(j));
    const product = (values) => values.reduce((all, x, i) => all * (x / 16 ** (i + 1 - n)), 1);
    const error = (values) => Math.abs(product([...values.data()].sort((p, q) => p - q)) / 0.75 ** (n - 1) - 1);
    const x = tensorOf(a, dtype);
    for (const values of [linalg.eigvalsh(x), linalg.eigvalsh(x.neg()).neg()])
      expect(error(values)).toBeLessThan(bound);
    // An SVD cannot make use of definiteness, so it has less to go by.
    expect(error(linalg.svdvals(x))).toBeLessThan(10 * bound);
  });

  test.each([3, 20])("qr of %i subnormal columns has an orthogonal q", (n) => {
    const least = dtype === "float32" ? 2 ** -149 : Number.MIN_VALUE;
    const a = matrix(n, n, (i, j) => Math.round(20 * noise(i, j)) * least);
    expect(skewness(rowsOf(linalg.qr(tensorOf(a, dtype))[0]))).toBeLessThan(bound);
  });

  test("cholesky and the solvers leave small residuals", () => {
    for (const n of [9, 37, 270]) {
      const x = tensorOf(
        matrix(n, n, (i, j) => KINDS.dense(i, j) / n + 2 * (i === j)),
        dtype,
      );
      const y = tensorOf(matrix(n, 11, noise), dtype);
      const [a, b] = [x, y].map(rowsOf);
      const l = linalg.cholesky(x);
      expectProduct(a, rowsOf(l), transposed(rowsOf(l)));
      expectProduct(b, a, rowsOf(linalg.choSolve([l, true], y)));
      expectProduct(b, a.toReversed(), rowsOf(linalg.solve(np.flip(x, { axis: 0 }), y)));
    }
  });
});

describe("singular values that differ only by rounding are found", () => {
  const bidiagonal = (d, e) => matrix(d.length, d.length, (i, j) => (j === i ? d[i] : j === i + 1 ? e[i] : 0));

  test("in a cluster", () => {
    const d = [1.4188698178245087, -1.4188698178245087, -1.418869817824508, 1.4188698178245083];
    const a = bidiagonal(d, [6.56713730862053e-16, 5.107777748733411e-16, 6.006603919860004e-16]);
    expect(
      gap(
        rowsOf(linalg.svdvals(tensorOf(a, "float64"))),
        matrix(4, 1, () => d[0]),
      ),
    ).toBeLessThan(1e-14);
  });

  test("in a symmetric matrix with the eigenvalues ±√2", () => {
    const upper = bidiagonal([1, 1, 1, -1, 1], [1, 1e-8, 1e-30, -1]);
    const a = matrix(5, 5, (i, j) => upper[Math.min(i, j)][Math.max(i, j)]);
    const [, values] = linalg.svd(tensorOf(a, "float32"));
    expect(gap([[...values.data()]], [[2, Math.SQRT2, Math.SQRT2, 1, 0]])).toBeLessThan(1e-7);
  });
});

test("a matrix that is not finite, or not definite, spoils only its own results", () => {
  const spoilt = (value) => np.eye(40).at(39, 39).set(value);
  const batch = np.stack([spoilt(Number.NaN), np.eye(40), spoilt(-Infinity)]);
  const share = (x) => [...np.isnan(x).reshape(3, -1).astype("float32").mean({ axis: 1 }).data()];
  for (const x of [...linalg.eigh(batch), ...linalg.svd(batch)]) expect(share(x)).toEqual([1, 0, 1]);
  expect(share(linalg.cholesky(batch))).toEqual([41 / 80, 0, 41 / 80].map(Math.fround));
});

describe("agrees with the interpreter", () => {
  const random = (...shape) =>
    tensorOf(
      matrix(
        shape.reduce((x, y) => x * y),
        1,
        noise,
      ),
      "float64",
    ).reshape(...shape);
  const definite = (a) => a.matmul(np.swapaxes(a, -1, -2)).add(np.eye(a.shape.at(-1)));
  const solve = (a, b) => linalg.solveTriangular(definite(a), b, { lower: true });
  const likelihood = (a, b) =>
    linalg
      .choSolve([linalg.cholesky(definite(a)), true], b)
      .square()
      .sum();
  const CASES = {
    "the signs of vectors": [(a) => [...linalg.eigh(a), ...linalg.svd(a)], [6, 6]],
    "only u of a wide matrix": [(a) => linalg.svd(a, { fullMatrices: false })[0], [2, 4, 7]],
    "only vh of a tall matrix": [(a) => linalg.svd(a)[2], [2, 7, 4]],
    "triangles that broadcast": [solve, [2, 1, 5, 5], [4, 1, 3, 5, 2]],
    "a triangle that an outer vmap shares": [vmap(vmap(solve), { inAxes: [null, 0] }), [2, 5, 5], [3, 2, 5]],
    "a triangle that an inner vmap shares": [vmap(vmap(solve, { inAxes: [null, 0] })), [2, 5, 5], [2, 3, 5]],
    "a shared right side": [vmap(solve, { inAxes: [0, null] }), [2, 5, 5], [5]],
    "the gradient of a solve": [vmap(grad(likelihood, { argnums: [0, 1] })), [2, 10, 10], [2, 10]],
  };

  test.each(Object.entries(CASES))("on %s", (_, [f, ...shapes]) => {
    const args = shapes.map((shape) => random(...shape));
    const [got, wanted] = ["wasm", "interpreter"].map((target) =>
      [jit(f, { target })(...args)].flat().map((x) => [...x.data()]),
    );
    expect(gap(got, wanted)).toBeLessThan(1e-11);
  });
});

test("a new shape is not compiled again", () => {
  const run = (m, n) => [linalg.svd(np.ones([m, n])), linalg.inv(np.eye(n)), linalg.eigh(np.eye(m))];
  run(9, 5);
  const instances = vi.spyOn(WebAssembly, "Module");
  run(6, 12);
  expect(instances).not.toHaveBeenCalled();
  linalg.inv(np.ones([1, 1, 1, 4, 4]));
  expect(instances).toHaveBeenCalled();
  instances.mockRestore();
});

describe("choSolve", () => {
  // The factor of [[4, 2], [2, 10]]. The other triangle must not be read.
  const lower = np.array([2, Number.NaN, 1, 3], { shape: [2, 2] });

  test("reads one triangle, and takes vectors or matrices", () => {
    expect([...linalg.choSolve([lower, true], [8, 22]).data()]).toEqual([1, 2]);
    expect(rowsOf(linalg.choSolve([lower.transpose(), false], np.array([[8], [22]])))).toEqual([[1], [2]]);
  });

  test("has the gradient of the inverse", () => {
    const slope = grad((b) => linalg.choSolve([lower, true], b).sum())(np.zeros([2]));
    expect(gap(rowsOf(slope), [[8 / 36], [2 / 36]])).toBeLessThan(1e-7);
  });

  test("conjugates a complex factor", () => {
    const c = np.array(Float32Array.of(2, 0, 0, 0, 0, 1, 1, 0), { shape: [2, 2], dtype: "complex64" });
    const b = c.matmul(np.conj(c.transpose()));
    const x = jit((factor, y) => linalg.choSolve([factor, true], y), { target: "interpreter" })(c, b);
    expect(x.sub(np.eye(2)).abs().max().item()).toBeLessThan(1e-6);
  });

  test("names a bad argument", () => {
    expectFailure(() => linalg.choSolve(lower, [1, 2]), "invalid-argument", "[linalg.cholesky(a), true]");
    expectFailure(() => linalg.choSolve([lower, true], [1, 2, 3]), "shape-mismatch", "linalg.choSolve");
  });
});
