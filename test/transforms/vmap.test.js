import { checkNumerics, grad, jit, lax, nn, np, parseIR, spec, trace, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";
import { interpret } from "../../compiler/ops/interpreter.ts";
import { specialize } from "../../compiler/ops/specialize.ts";
import { expectFailure } from "../support/errors.js";
import { modes } from "../support/targets.js";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const random = (shape, seed) => tensorFrom(sample(shape, seed));
const positions = (x) => x.mul(5).astype("int32");
const kindsOf = (graph) => graph.operations.map((op) => op.kind);

const convolve = (options) => (x, w) =>
  lax.convGeneralDilated(x, w, [2, 1], "SAME", { dimensionNumbers: ["NHWC", "HWIO", "NHWC"], ...options });
const gradientOf = (f) => grad((...args) => np.sin(f(...args)).sum());

/** A function of one example, and the shapes of its arguments. */
const RULES = {
  "broadcasting arithmetic": [(x, y) => x.mul(y).tanh(), [2, 1, 3], [3]],
  select: [(c, x, y) => np.where(c.greater(0), x, y), [], [2, 1], [3]],
  "convert, check and stop": [(x) => checkNumerics(lax.stopGradient(x), "x").mul(9).astype("int8"), [4]],
  layout: [(x) => np.broadcastTo(np.flip(x.T, { axis: 1 }).reshape(6, 1), [2, 6, 3]), [2, 3]],
  slice: [(x) => x.get("1::2", ":-1"), [5, 3]],
  pad: [
    (x, fill) =>
      lax.pad(x, fill, [
        [1, 2, 1],
        [0, 1, 0],
      ]),
    [2, 3],
    [],
  ],
  concatenate: [(x, y) => np.concatenate([x, y], { axis: 1 }), [2, 3], [2, 1]],
  reductions: [(x) => x.sum(0).add(x.prod(0)).add(x.max(0)).add(x.min()).add(x.argmax(0)).add(x.argmin()), [2, 3]],
  "any and all": [(x) => np.logicalOr(x.greater(0).all(1), x.greater(0.9).any()), [3, 2]],
  matmul: [np.matmul, [2, 3], [3, 4]],
  "stacked matmul": [np.matmul, [2, 3, 4], [2, 4, 2]],
  "matrix times vector": [np.matmul, [2, 3], [3]],
  "stacked matrix times column": [np.matmul, [2, 4, 3], [2, 3, 1]],
  conv: [convolve({}), [2, 4, 3, 2], [2, 2, 2, 3]],
  "grouped conv": [convolve({ featureGroupCount: 2, rhsDilation: [1, 2] }), [2, 4, 3, 4], [2, 2, 2, 6]],
  gather: [(x, i, j) => x.get(":", positions(i), positions(j)), [2, 4, 3], [2, 2], [2]],
  "scatter set": [(x, i, u) => x.at(":", positions(i)).set(u), [2, 4], [3], [2, 3]],
  "scatter add": [(x, i, u) => x.at(positions(i)).add(u), [4, 2], [5], [5, 2]],
  pooling: [(x) => nn.maxPool(x, [2], { strides: [1] }), [1, 5, 2]],
  "gradient of pooling": [gradientOf((x) => nn.maxPool(x, [3], { strides: [2] })), [1, 7, 2]],
  softmax: [(x) => nn.softmax(x, { axis: 0 }).add(nn.logSoftmax(x)), [2, 3]],
  "layer norm": [(x, scale) => nn.layerNorm(nn.gelu(x), { scale }), [2, 3], [3]],
  attention: [(q, k) => nn.dotProductAttention(q, k, k, { isCausal: true }), [3, 2, 2], [3, 1, 2]],
};

/** Every choice of which of `count` arguments to map, but for none. */
const choices = (count) =>
  Array.from({ length: 2 ** count - 1 }, (_, n) =>
    Array.from({ length: count }, (_, i) => (((n + 1) >> i) & 1 ? 0 : null)),
  );

const argumentsFor = (shapes, inAxes, size) =>
  shapes.map((shape, i) => random(inAxes[i] === null ? shape : [size, ...shape], i + 1));

/** What a loop over the examples gives. */
function looped(f, shapes, args, inAxes, size) {
  const { shape, dtype } = f(...shapes.map((example) => np.zeros(example)));
  const data = Array.from({ length: size }, (_, n) => [
    ...f(...args.map((x, i) => (inAxes[i] === null ? x : x.get(n)))).data(),
  ]);
  return { shape: [size, ...shape], dtype, data: data.flat() };
}

describe.each(Object.entries(RULES))("%s", (_, [f, ...shapes]) => {
  test("equals a loop, whichever arguments are mapped", async () => {
    for (const inAxes of choices(shapes.length)) {
      for (const size of [0, 1, 3]) {
        const args = argumentsFor(shapes, inAxes, size);
        const want = looped(f, shapes, args, inAxes, size);
        const batched = vmap(f, { inAxes });
        await expectTensor((size === 3 ? jit(batched) : batched)(...args), want, CLOSE, `[${inAxes}] of ${size}`);
      }
    }
  });

  test("takes a symbolic batch size", async () => {
    for (const inAxes of choices(shapes.length)) {
      const specs = shapes.map((shape, i) => spec("float32", inAxes[i] === null ? shape : ["n", ...shape]));
      const graph = trace(vmap(f, { inAxes }), specs);
      for (const size of [0, 2]) {
        const args = argumentsFor(shapes, inAxes, size);
        const inputs = args.map((x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() }));
        const [result] = interpret(specialize(graph, new Map([["n", size]])), inputs);
        await expectTensor(tensorFrom(result), looped(f, shapes, args, inAxes, size), CLOSE, `[${inAxes}] of ${size}`);
      }
    }
  });
});

describe("the batched graph", () => {
  test.each([
    [
      [0, null],
      [
        [5, 2, 3],
        [3, 4],
      ],
      [10, 4],
    ],
    [
      [null, 0],
      [
        [2, 3],
        [5, 3, 4],
      ],
      [2, 20],
    ],
    [
      [null, 0],
      [
        [2, 3],
        [5, 3],
      ],
      [5, 2],
    ],
  ])("has one plain matmul for the axes %j of %j", (inAxes, shapes, product) => {
    const graph = trace(
      vmap(np.matmul, { inAxes }),
      shapes.map((shape) => spec("float32", shape)),
    );
    expect(graph.operations.filter((op) => op.kind === "matmul").map((op) => op.results[0].type.shape)).toEqual([
      product,
    ]);
    expect(kindsOf(graph)).not.toContain("broadcast");
  });

  test.each(choices(2))("has one conv for the axes %s and %s", (...inAxes) => {
    const [f, ...shapes] = RULES["grouped conv"];
    const kinds = kindsOf(trace(vmap(f, { inAxes }), argumentsFor(shapes, inAxes, 5)));
    expect(kinds.filter((kind) => kind === "conv" || kind === "broadcast")).toEqual(["conv"]);
  });

  test("keeps the name of a composite only where it is still true", () => {
    const x = spec("float32", [5, 3, 2, 2]);
    expect(
      String(
        trace(
          vmap((a) => nn.softmax(a, { axis: 0 })),
          [x],
        ),
      ),
    ).toMatch(/"softmax".*axes = \[1\]/);
    const attention = String(
      trace(
        vmap((a) => nn.dotProductAttention(a, a, a)),
        [x],
      ),
    );
    expect(attention).not.toContain("dot_product_attention");
    expect(String(parseIR(attention))).toBe(attention);
  });

  test("convolves with a batch of kernels whose size is symbolic too", async () => {
    const f = (x, w) => lax.conv(x, w, [2], "VALID");
    const graph = trace(vmap(f), [spec("float32", ["n", 1, 2, 7]), spec("float32", ["n", 3, 2, "k"])]);
    const shapes = [
      [1, 2, 7],
      [3, 2, 3],
    ];
    const args = argumentsFor(shapes, [0, 0], 2);
    const inputs = args.map((x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() }));
    const [result] = interpret(specialize(graph, new Map(Object.entries({ n: 2, k: 3 }))), inputs);
    await expectTensor(tensorFrom(result), looped(f, shapes, args, [0, 0], 2), CLOSE);
  });

  test("requires two symbolic batch sizes to agree", () => {
    const graph = trace(
      vmap((x, y) => [x, y]),
      [spec("float32", ["n"]), spec("float32", ["m"])],
    );
    expectFailure(() => specialize(graph, new Map(Object.entries({ n: 2, m: 1 }))), "shape-mismatch", /m == n/);
  });
});

const matrix = np.array([
  [1, 2, 3],
  [4, 5, 6],
]);

describe.each(modes)("vmap, %s,", (_, prepare) => {
  test("gives a gradient for each example", async () => {
    const loss = (w, x, y) => x.matmul(w).sub(y).square();
    const each = prepare(vmap(grad(loss), { inAxes: [null, 0, 0] }))(np.array([1, 0, -1]), matrix, np.array([0, -3]));
    await expectTensor(each, { shape: [2, 3], data: [-4, -8, -12, 8, 10, 12] });
  });

  test("nests, and closes over the values of outer traces", async () => {
    const outer = (xs, ys) => vmap((x) => vmap((y) => x.mul(y))(ys))(xs);
    const xs = np.array([1, 2]);
    const ys = np.array([3, 4, 5]);
    await expectTensor(prepare(outer)(xs, ys), { shape: [2, 3], data: [3, 4, 5, 6, 8, 10] });
    await expectTensor(prepare(grad((y) => outer(xs, y).sum()))(ys), { data: [3, 3, 3] });
  });

  test("passes numbers, and inlines a jitted function", async () => {
    const scale = jit((x, k, negate) => (negate ? x.neg() : x).mul(k));
    const result = prepare(vmap(scale, { inAxes: [-1, null, 0] }))(matrix.astype("int32"), 2, true);
    await expectTensor(result, { dtype: "int32", shape: [3, 2], data: [-2, -8, -4, -10, -6, -12] });
  });
});

describe("the axes of vmap", () => {
  test("may be a prefix of the arguments and of the result", () => {
    const f = ({ pair: [a, b], shared }, label) => ({ sum: a.add(b).add(shared), rest: [shared, label.length] });
    const options = { inAxes: [{ shared: null, pair: 1 }, null], outAxes: { sum: -1, rest: [null, 0] } };
    const { sum, rest } = vmap(f, options)({ pair: [matrix, matrix], shared: Float32Array.of(10, 20) }, "four");
    expect(sum.toArray()).toEqual([
      [12, 14, 16],
      [28, 30, 32],
    ]);
    expect(rest.map((x) => x.toArray())).toEqual([
      [10, 20],
      [4, 4, 4],
    ]);
  });

  test("may be none, given axisSize", () => {
    expect(vmap(() => 7, { axisSize: 2 })().toArray()).toEqual([7, 7]);
  });

  const add = (left, right) => left.add(right.bias);
  test.each([
    [{}, [matrix, { bias: matrix.T }], "shape-mismatch", /left has 2 along axis 0 of \[2, 3\] and right.bias has 3/],
    [{ axisSize: 4 }, [matrix, { bias: matrix }], "shape-mismatch", /left has 2 .* and axisSize is 4/],
    [{}, [matrix, { bias: 1 }], "invalid-axis", /axis 0 of right.bias, which is 1. Give it null/],
    [{ inAxes: -3 }, [matrix, { bias: matrix }], "invalid-axis", /axis -3 of left/],
    [{ inAxes: [0] }, [matrix, { bias: matrix }], "tree-mismatch", /array of 1, but stands for an array of 2/],
    [{ inAxes: [0, { b: 0 }] }, [matrix, { bias: matrix }], "tree-mismatch", /inAxes\[1\] .* \{b\}.* \{bias\}/],
    [{ inAxes: null }, [matrix, { bias: matrix }], "invalid-argument", /axisSize/],
    [{ inAxes: "0" }, [], "invalid-argument", /inAxes/],
    [{ outAxes: null }, [matrix, { bias: matrix }], "invalid-axis", /null for result, which depends/],
    [{ outAxes: 2 }, [matrix, { bias: matrix }], "invalid-axis", /2 for result, which has 2 axes/],
    [{ axisName: "i" }, [], "invalid-option", /axisName/],
  ])("are checked: %j", (options, args, code, message) => {
    const error = expectFailure(() => vmap(add, options)(...args), code, message);
    expect(error.position.file).toContain("vmap.test.js");
  });
});

test("a value under vmap can be neither read nor kept", () => {
  expectFailure(() => vmap((x) => x.sum().item())(matrix), "traced-value");
  let kept;
  vmap((x) => {
    kept = x;
  })(matrix);
  expectFailure(() => kept.exp(), "leaked-tracer");
});

test("a check fails if it fails for any example", () => {
  expectFailure(() => vmap((x) => checkNumerics(x.sub(2).log(), "log"))(matrix), "check-failed", /log/);
});
