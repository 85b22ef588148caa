import { grad, jit, linalg, np, spec, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { readCases } from "../../conformance/recorded-calls.js";
import { expectFailure } from "../support/errors.js";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor, sample, tabulate, tensorFrom, valuesOf } from "../support/tensors.js";

const interpreted = (f) => jit(f, { target: "interpreter" });
const random = (shape, seed) => tensorFrom(sample(shape, seed));
const randomComplex = (shape) => np.array(Float32Array.from(sample([...shape, 2]).data), { shape, dtype: "complex64" });
const adjoint = (a) => np.conj(np.swapaxes(a, -1, -2));
const asRow = (values) => np.expandDims(values, -2);
const gap = (x, y) => x.sub(y).abs().max();
const skewness = (q) => gap(adjoint(q).matmul(q), np.eye(q.shape.at(-1)));

async function expectSmall(errors, bound) {
  for (const [name, error] of Object.entries(errors)) expect((await valuesOf(error))[0], name).toBeLessThan(bound);
}

function svdErrors(a) {
  const [u, s, vh] = linalg.svd(a);
  const count = s.shape.at(-1);
  const product = u
    .get("...", { stop: count })
    .mul(asRow(s))
    .matmul(vh.get("...", { stop: count }, ":"));
  const rise = s.get("...", "1:").sub(s.get("...", ":-1")).max();
  return { product: gap(product, a), u: skewness(u), v: skewness(vh), rise, negative: s.min().neg() };
}

function eighErrors(x) {
  const a = x.add(adjoint(x));
  const [w, v] = linalg.eigh(a);
  return { product: gap(a.matmul(v), v.mul(asRow(w))), v: skewness(v) };
}

describe("cases from JAX", () => {
  for (const { name, check } of readCases(new URL("../fixtures/jax/linalg.json", import.meta.url)))
    test(name, () => check(interpreted));
});

describe.each(targets.filter((target) => target !== "interpreter"))("on %s", (target) => {
  test("svd and eigh factor matrices of full rank, rank one and rank zero, under vmap", async () => {
    const batch = np.stack([random([21, 14]), np.outer(random([21]), random([14], 2)), np.zeros([21, 14])]);
    const errors = jit(
      vmap((a) => [svdErrors(a), eighErrors(a.get(":14"))]),
      { target },
    )(batch);
    for (const [name, error] of errors.flatMap(Object.entries)) await expectSmall({ [name]: error.max() }, 2e-5);
  });

  test("one compilation serves every size", async () => {
    const specs = [spec("float32", ["n", "n"])];
    const run = jit((a) => [linalg.eigvalsh(a), linalg.det(a), linalg.inv(a).get(0)], { target, specs });
    for (const n of [1, 2, 17]) {
      // The matrix of second differences, whose spectrum, determinant and inverse are known.
      const [values, det, row] = run(tensorFrom(tabulate([n, n], ([i, j]) => [2, -1][Math.abs(i - j)] ?? 0)));
      await expectTensor(
        values,
        tabulate([n], ([k]) => 2 - 2 * Math.cos(((k + 1) * Math.PI) / (n + 1))),
        CLOSE,
      );
      await expectTensor(det, { data: [n + 1] }, CLOSE);
      await expectTensor(
        row,
        tabulate([n], ([j]) => (n - j) / (n + 1)),
        CLOSE,
      );
    }
  });
});

describe("edges", () => {
  test("complex matrices factor", async () => {
    await expectSmall(interpreted(svdErrors)(randomComplex([3, 4])), 1e-5);
    await expectSmall(interpreted(eighErrors)(randomComplex([4, 4])), 1e-5);
  });

  test("huge and tiny entries neither overflow nor vanish", async () => {
    const run = interpreted((a) => [linalg.norm(a), linalg.svdvals(a), linalg.eigvalsh(a), linalg.qr(a)[1].get(0, 0)]);
    for (const scale of [1e37, 1e-36]) {
      const results = run(np.array([3, 4, 4, -3], { shape: [2, 2] }).mul(scale));
      for (const [i, data] of [[Math.sqrt(50)], [5, 5], [-5, 5], [-5]].entries())
        await expectTensor(results[i], { data: data.map((x) => x * scale) }, { rtol: 1e-6, atol: 0 });
    }
    await expectTensor(interpreted(linalg.det)(np.diag([1e30, 1e30, 1e-30, -1e-30])), { data: [-1] }, CLOSE);
  });

  test("NaN and infinity spoil only their own matrix", async () => {
    const batch = np.array([Number.NaN, 0, 0, 1, 3, 0, 0, 2, 1, Infinity, 0, 1], { shape: [3, 2, 2] });
    const [values, singular] = interpreted((a) => [linalg.eigvalsh(a), linalg.svdvals(a)])(batch);
    const spoilt = [Number.NaN, Number.NaN];
    await expectTensor(values, { data: [...spoilt, 2, 3, ...spoilt] });
    await expectTensor(singular, { data: [...spoilt, 3, 2, ...spoilt] });
  });

  test("empty matrices and batches", async () => {
    const shapes = (f, shape) => [interpreted(f)(np.zeros(shape))].flat().map((result) => result.shape.join("×"));
    expect(shapes(linalg.svd, [3, 0])).toEqual(["3×3", "0", "0×0"]);
    expect(shapes(linalg.qr, [0, 2])).toEqual(["0×0", "0×2"]);
    expect(shapes(linalg.pinv, [0, 2])).toEqual(["2×0"]);
    expect(shapes(linalg.eigh, [0, 2, 2])).toEqual(["0×2", "0×2×2"]);
    expect(shapes((a) => [linalg.inv(a), linalg.cholesky(a), ...linalg.eigh(a)], [0, 0])).toEqual([
      "0×0",
      "0×0",
      "0",
      "0×0",
    ]);
    await expectTensor(interpreted(linalg.det)(np.zeros([2, 0, 0])), { shape: [2], data: [1, 1] });
  });

  test("lstsq gives the residuals, the rank and the singular values", async () => {
    const results = interpreted(linalg.lstsq)(np.array([2, 0, 0, 1, 0, 0], { shape: [3, 2] }), np.array([4, 5, 3]));
    for (const [i, data] of [[2, 5], [9], [2], [2, 1]].entries()) await expectTensor(results[i], { data }, CLOSE);
  });

  test("the graph names each factorisation, and does not grow with the matrix", () => {
    const [small, large] = [4, 400].map((n) => String(trace(linalg.cholesky, [spec("float32", [n, n])])));
    expect(small).toContain('"cholesky"');
    expect(large.split("\n")).toHaveLength(small.split("\n").length);
  });
});

describe("derivatives", () => {
  const double = (shape) => random(shape, 3).astype("float64");
  const squares = (results) => results.map((result) => result.square());
  const FUNCTIONS = {
    cholesky: [(a) => linalg.cholesky(a.add(np.eye(2).mul(3))), [2, 2]],
    solve: [(a) => linalg.solve(a, a.get(0).square()), [2, 2]],
    qr: [linalg.qr, [2, 3]],
    eigh: [(a) => squares(linalg.eigh(a)), [3, 3]],
    svd: [(a) => squares(linalg.svd(a, { fullMatrices: false })), [3, 2]],
  };

  test.each(Object.entries(FUNCTIONS))("%s agrees with differences, to second order", async (_, [f, shape]) => {
    const loss = (a) =>
      [f(a)]
        .flat()
        .map((y) => y.mul(double(y.shape)).sum())
        .reduce((x, y) => x.add(y));
    const a = double(shape);
    const direction = random(shape, 5).astype("float64");
    const step = 1e-5;
    const slope = (x) => grad(loss)(x).mul(direction).sum();
    for (const g of [loss, slope]) {
      const run = interpreted(g);
      const [above, below] = [step, -step].map((h) => run(a.add(direction.mul(h))).item());
      const exact = interpreted(grad(g))(a).mul(direction).sum();
      await expectTensor(exact, { data: [(above - below) / (2 * step)] }, { rtol: 1e-6, atol: 1e-8 });
    }
  });

  test("det has its cofactors for a gradient where every pivot is zero", async () => {
    const cofactors = tabulate([4, 4], ([i, j]) => (i === 3 && j === 0 ? -24 : 0));
    await expectTensor(interpreted(grad(linalg.det))(np.diag([2, 3, 4], { k: 1 })), cofactors, CLOSE);
  });

  test("vectors that are not unique have none", () => {
    const failure = (f) => () => trace(grad(f), [spec("float32", [3, 2])]);
    expectFailure(
      failure((a) => linalg.svd(a)[0].sum()),
      "not-differentiable",
      "fullMatrices: false",
    );
    expectFailure(
      failure((a) => linalg.qr(a, { mode: "complete" })[0].sum()),
      "not-differentiable",
      "reduced",
    );
  });
});

test("bad arguments are named", () => {
  const tall = np.ones([3, 2]);
  const square = np.eye(2);
  expectFailure(() => linalg.inv(tall), "shape-mismatch", "linalg.inv needs square");
  expectFailure(() => linalg.svd([1, 2]), "shape-mismatch", "linalg.svd");
  expectFailure(() => linalg.solve(square, tall), "shape-mismatch", "linalg.solve needs b");
  expectFailure(() => linalg.solve(np.ones([2, 2, 2]), np.ones([3, 2, 2])), "shape-mismatch", "linalg.solve");
  expectFailure(() => linalg.qr(tall, { mode: "full" }), "invalid-option", "mode of linalg.qr");
  expectFailure(() => linalg.norm(tall, { ord: 3 }), "invalid-option", "linalg.norm");
  expectFailure(() => linalg.norm(np.ones([2, 2, 2]), { ord: 1 }), "invalid-axis", "linalg.norm");
  expectFailure(() => linalg.matrixPower(square, 0.5), "invalid-argument", "exponent of linalg.matrixPower");
  expectFailure(() => linalg.multiDot([square, tall]), "shape-mismatch", "linalg.multiDot");
});

test("the permutation of a complex lu is real", () => {
  const a = randomComplex([2, 2]);
  expect(linalg.lu(a).map(({ dtype }) => dtype)).toEqual(["float32", "complex64", "complex64"]);
  const [pl, u] = linalg.lu(a, { permuteL: true });
  expect(gap(pl.matmul(u), a).item()).toBeLessThan(1e-6);
});
