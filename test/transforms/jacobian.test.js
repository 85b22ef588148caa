import { compile, grad, hessian, jacfwd, jacrev, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

const cartesian = ([r, angle]) => np.stack([r.mul(angle.cos()), r.mul(angle.sin()), r.square()]);
const rosenbrock = ([x, y]) => y.sub(x.square()).square().mul(100).add(x.sub(1).square());
const ofPoint = (f) => (point) => f([...point]);

describe.each(modes)("%s", (_, prepare) => {
  test.each([jacfwd, jacrev])("%o has a row for each output", async (jacobian) => {
    const cos = Math.cos(0.5);
    const sin = Math.sin(0.5);
    const result = prepare(jacobian(ofPoint(cartesian)))(np.array([2, 0.5]));
    await expectTensor(result, { shape: [3, 2], data: [cos, -2 * sin, sin, 2 * cos, 4, 0] }, CLOSE);
  });

  test("the Hessians of Rosenbrock's function at a batch of points", async () => {
    const result = prepare(vmap(hessian(ofPoint(rosenbrock))))(
      np.array([
        [1, 1],
        [0, 2],
      ]),
    );
    await expectTensor(result, { shape: [2, 2, 2], data: [802, -400, -400, 200, -798, 0, 0, 200] });
  });
});

describe.each(Object.entries({ jacfwd, jacrev }))("%s", (_, jacobian) => {
  const x = np.array([1, 2]);

  test("puts the tree of the arguments inside that of the result", () => {
    const f = (_label, { w, b }, v) => ({ y: w.matmul(v).add(b), fixed: [np.ones([1])] });
    const { y, fixed } = jacobian(f, { argnums: [1, -1] })("label", { w: np.array([[3, 4]]), b: 0.5 }, x);
    expect(y[0].w.toArray()).toEqual([[[1, 2]]]);
    expect(y[0].b.toArray()).toEqual([1]);
    expect(y[1].toArray()).toEqual([[3, 4]]);
    expect(fixed[0][0].w.toArray()).toEqual([[[0, 0]]]);
  });

  test("passes auxiliary data on, which outer derivatives still see", () => {
    const f = jacobian((v) => [v.square(), { total: v.sum().mul(3), note: "kept" }], { hasAux: true });
    const [matrix, { total, note }] = f(x);
    expect([matrix.toArray(), total.item(), note]).toEqual([
      [
        [2, 0],
        [0, 4],
      ],
      9,
      "kept",
    ]);
    expect(grad((v) => f(v)[1].total)(x).toArray()).toEqual([3, 3]);
  });

  test("may branch on a value outside jit", () => {
    expect(jacobian((v) => (v.greater(0).item() ? v.square() : v.neg()))(3).item()).toBe(6);
  });

  test("takes empty tensors and trees", () => {
    expect(jacobian((v) => v.sum().add(x))(np.zeros([0, 3])).shape).toEqual([2, 0, 3]);
    expect(jacobian((v) => v.get(":0"))(x).shape).toEqual([0, 2]);
    expect(jacobian(() => x)({})).toEqual({});
    expect(jacobian(() => [])(x)).toEqual([]);
  });

  test("takes a symbolic size", async () => {
    const f = (v, k) => jacobian((a, b) => a.square().mul(b), { argnums: [0, 1] })(v, k);
    const model = await loadFiles(await compile(f, [spec("float32", ["n"]), spec("float32", [])]));
    const [byV, byK] = model.f(Float32Array.of(1, 2), Float32Array.of(3));
    expect([byV.shape, [...byV.data], [...byK.data]]).toEqual([
      [2, 2],
      [6, 0, 0, 12],
      [1, 4],
    ]);
  });

  test("refuses integer arguments and unknown options", () => {
    expectFailure(() => jacobian(np.square)(np.arange(2)), "not-differentiable", /jac/);
    expectFailure(() => jacobian(np.square, { holomorphic: true }), "invalid-option");
  });
});

test("jacrev refuses an integer result", () => {
  expectFailure(() => jacrev(np.argmax)(np.ones([2])), "not-differentiable", /hasAux/);
});

test("hessian gives a block for each pair of arguments, and the auxiliary data", () => {
  const [blocks, aux] = hessian((x, y) => [rosenbrock([x, y]), x], { argnums: [0, 1], hasAux: true })(1, 1);
  expect(blocks.map((row) => row.map((block) => block.item()))).toEqual([
    [802, -400],
    [-400, 200],
  ]);
  expect(aux.item()).toBe(1);
});
