import { grad, hessian, jacfwd, jit, lax, linalg, nn, np, random, spec, special, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { modes } from "../support/targets.js";
import { expectTensor } from "../support/tensors.js";

// Functions that are smooth at a point where the usual formula for them, or for their slope, breaks down.

const expectClose = (x, data, atol = 0) => expectTensor(x, { data }, { rtol: 1e-5, atol });
const slopeOf = (f) => grad((...args) => f(...args).sum());

// WebGPU leaves arithmetic on infinity to the device.
describe.each(modes.filter(([name]) => name !== "webgpu"))("%s", (_, prepare) => {
  test.each([
    ["expm1", np.expm1, Math.exp],
    ["elu", nn.elu, Math.exp],
    ["celu", nn.celu, Math.exp],
    ["selu", nn.selu, (x) => 1.7580993408473766 * Math.exp(x)],
    ["softplus", nn.softplus, (x) => 1 / (1 + Math.exp(-x))],
  ])("the slope of %s keeps its digits far to the left", async (_, f, slope) => {
    const points = [-1, -15, -20, -80];
    await expectClose(prepare(slopeOf(f))(np.array(points)), points.map(slope));
  });

  test.each([
    ["tanh", np.tanh, (x) => Math.cosh(x) ** -2],
    ["sigmoid", nn.sigmoid, (x) => Math.cosh(x / 2) ** -2 / 4],
  ])("the slope of %s keeps its digits where it saturates", async (_, f, slope) => {
    const points = [-30, -10, -1, 0, 1, 10, 30];
    await expectClose(prepare(slopeOf(f))(np.array(points)), points.map(slope));
  });

  test.each([
    ["logsumexp", nn.logsumexp],
    ["logmeanexp", nn.logmeanexp],
    ["logsumexp with its sign", (x) => nn.logsumexp(x, { returnSign: true })[0]],
    ["logsumexp with weights", (x) => nn.logsumexp(x, { b: [2, 0] })],
    ["logaddexp", (x) => np.logaddexp(x.get(0), x.get(1))],
    ["cumlogsumexp", (x) => lax.cumlogsumexp(x).get(1)],
  ])("%s of nothing but -Infinity passes 0 back", async (_, f) => {
    const nothing = (x) => f(x.sub(Infinity));
    const x = np.array([1, 2]);
    await expectClose(prepare(nothing)(x), [-Infinity]);
    await expectClose(prepare(grad(nothing))(x), [0, 0]);
    for (const derivative of [grad, jacfwd]) {
      await expectClose(prepare(derivative((y) => np.logaddexp(nothing(y), y.get(1))))(x), [0, 1]);
    }
  });

  test("logsumexp has a slope by a weight of 0, whose exponent still does not count", async () => {
    const f = (b, a) => special.logsumexp(a, { b });
    const want = [1, 5, 3].map((a) => Math.exp(a) / (Math.E + Math.exp(3)));
    await expectClose(prepare(grad(f))(np.array([1, 0, 1]), np.array([1, 5, 3])), want);
    const wild = [np.array([1, 0, 0, 0]), np.array([2, 1000, Infinity, Number.NaN])];
    await expectClose(prepare(f)(...wild), [2]);
    await expectClose(prepare(grad(f, { argnums: 1 }))(...wild), [1, 0, 0, 0]);
  });

  test("xlogy(0, y) has the slope 0 at y = 0", async () => {
    await expectClose(prepare(slopeOf((y) => special.xlogy(0, y)))(np.array([0, 2])), [0, 0]);
    await expectClose(prepare(slopeOf((y) => special.xlog1py(0, y)))(np.array([-1, 2])), [0, 0]);
  });

  test("a power of 0 has the slope 0 at 0", async () => {
    await expectClose(prepare(slopeOf(np.power))(np.zeros([3]), np.array([0, 1, 2])), [0, 1, 0]);
  });

  test("betaln is finite where poles cancel", async () => {
    // B(a, 1) = 1 / a, B(a, 2) = 1 / (a (a + 1)), B(a, 3) = 2 / (a (a + 1) (a + 2)).
    const got = prepare(special.betaln)(np.array([-3, 2, -3, -1e6, -3, -3, -2]), np.array([2, -3, 3, 1, 4, 0.5, -1]));
    await expectClose(got, [1 / 6, 1 / 6, 1 / 3, 1e-6, Infinity, Infinity, Infinity].map(Math.log));
    const points = [-3, -2.5, -1e5, 0.5, 12, 1e6];
    const slopes = points.map((a) => -1 / a - 1 / (a + 1));
    await expectClose(prepare(slopeOf((a) => special.betaln(a, 2)))(np.array(points)), slopes);
  });

  test("a complex product is exact, and has a gradient at 0", async () => {
    const real = lax.complex(np.array([-1, 2, 3]), np.zeros([3]));
    await expectTensor(prepare(np.prod)(real), { data: [-6, 0] });
    for (const product of [np.prod, (z) => np.cumprod(z).get(-1)]) {
      const slope = grad((re) => np.real(product(lax.complex(re, np.array([0, 1, 1])))));
      await expectClose(prepare(slope)(np.array([0, 2, 3])), [5, 0, 0]);
    }
  });
});

test("a complex product takes several axes, and a symbolic length", async () => {
  const powers = (x) => np.prod(lax.complex(np.zerosLike(x), x), [0, 2]);
  const f = jit(powers, { specs: [spec("float32", ["n", 2, 3])] });
  const x = (n) => np.ones([n, 2, 3]).mul(np.array([[1], [2]]));
  await expectClose(f(x(0)), [1, 0, 1, 0]);
  for (const run of [f, powers]) await expectClose(run(x(3)), [0, 1, 0, 512]);
});

describe("truncatedNormal in a tail", () => {
  const key = random.key(1);
  const shape = [50];

  // The share of the mass between the bounds that lies below a sample is the uniform draw that it came from.
  test.each([
    [3.5, 4],
    [6, 7],
    [20, Infinity],
    [-7, -6],
    [-Infinity, -4],
  ])("from %d to %d", async (lower, upper) => {
    const massBeyond = (x) => special.erfc(np.array(x, { dtype: "float64" }).abs().div(Math.SQRT2));
    const beyond = massBeyond(random.truncatedNormal(key, lower, upper, { shape }).data());
    const shares = beyond.sub(massBeyond(lower)).div(massBeyond(upper).sub(massBeyond(lower)));
    await expectClose(shares, [...random.uniform(key, { shape }).data()], 1e-4);
  });

  test("has a derivative for its bounds", async () => {
    const mean = (lower) => random.truncatedNormal(key, lower, 9, { shape, dtype: "float64" }).mean();
    const at = np.array(7, { dtype: "float64" });
    const want = (mean(at.add(1e-6)).item() - mean(at.sub(1e-6)).item()) / 2e-6;
    await expectClose(grad(mean)(at), [want]);
  });
});

describe("linear algebra where values repeat", () => {
  const matrix = (rows) => np.array(rows, { dtype: "float64" });
  const weighted = (x) => x.mul(np.arange(x.size).add(1).astype("float64").sin().reshape(x.shape)).sum();

  /** Central differences of `f`, with the axes of `a` flattened and first. */
  function differences(f, a) {
    const step = 1e-6;
    const moves = np.eye(a.size, { dtype: "float64" }).mul(step);
    return [...moves].flatMap((move) => {
      const [above, below] = [a.add(move.reshape(a.shape)), a.sub(move.reshape(a.shape))].map((x) => f(x));
      return [
        ...above
          .sub(below)
          .div(2 * step)
          .data(),
      ];
    });
  }

  async function expectDerivative(f, a) {
    const want = differences(jit(f), a);
    for (const derivative of [grad, jacfwd]) await expectClose(jit(derivative(f))(a), want, 1e-7);
  }

  const orthogonal = matrix([
    [1, 1],
    [1, -1],
    [1, 1],
    [1, -1],
  ]);
  const graded = matrix([
    [4, 1, 0],
    [1, 3, 0.5],
    [0, 1, 0.7],
    [1, 0, 0.2],
  ]);
  const solution = (options) => (a) => weighted(linalg.lstsq(a, a.sum(1).cos().add(np.arange(a.shape[0])), options)[0]);

  test.each([
    ["lstsq", solution(), orthogonal],
    ["lstsq of a wide matrix", solution(), orthogonal.T],
    ["the residual of lstsq", (a) => linalg.lstsq(a, [1, 2, 3, 5])[1].sum(), orthogonal],
    ["lstsq with a cutoff", solution({ rcond: 0.3 }), graded],
    ["pinv", (a) => weighted(linalg.pinv(a)), orthogonal],
    ["pinv with a cutoff", (a) => weighted(linalg.pinv(a, { rtol: 0.3 })), graded],
    ["pinv of a wide matrix with a cutoff", (a) => weighted(linalg.pinv(a, { rtol: 0.3 })), graded.T],
  ])("the gradient of %s", (_, f, a) => expectDerivative(f, a));

  test.each([
    ["lstsq", solution(), orthogonal],
    ["pinv with a cutoff", (a) => weighted(linalg.pinv(a, { rtol: 0.3 })), graded],
  ])("the second derivative of %s", async (_, f, a) => {
    await expectClose(jit(hessian(f))(a), differences(jit(grad(f)), a), 1e-7);
  });

  test("lstsq under vmap", async () => {
    const f = (batch) => vmap(solution())(batch).sum();
    await expectDerivative(f, np.stack([orthogonal, orthogonal.mul(2)]));
  });

  function leadingPair(a) {
    const [u, , vh] = linalg.svd(a, { fullMatrices: false });
    return weighted(np.outer(u.get(":", 0), vh.get(0)));
  }
  const rankOne = np.outer(matrix([3, 4, 0, 0]), matrix([1, 0, 0]));

  test.each([
    ["square", rankOne.get(":3")],
    ["tall", rankOne],
    ["wide", rankOne.T],
    ["regular", np.diag(matrix([3, 1, 1]))],
  ])("the leading singular pair of a %s matrix has a gradient", (_, a) => expectDerivative(leadingPair, a));

  const eigenvector = (i) => (a) => {
    const v = linalg.eigh(a)[1].get(":", i);
    return weighted(np.outer(v, v));
  };

  test("an eigenvector has a gradient unless its own value repeats", async () => {
    const a = np.diag(matrix([1, 1, 3]));
    await expectDerivative(eigenvector(2), a);
    expect(grad(eigenvector(0))(a).data().every(Number.isFinite)).toBe(false);
  });
});
