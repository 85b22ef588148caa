import { jit, lax, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { substituteDim } from "../../compiler/ir/dim.ts";
import { numbersOf, sizesOf, sizeTensor, tryKnown } from "../../formats/imported/known.ts";
import { asOneCall } from "../../formats/imported/model.ts";
import { atNode } from "../../formats/imported/nodes.ts";
import { expectFailure } from "../support/errors.js";

/** What `read` makes of `f(shape, x)`, for an `x` of the shape [n, m, 6]. */
function folded(f, read = tryKnown) {
  let known;
  const traced = (x) => {
    const node = () => {
      known = read(f(sizeTensor(x.shape, "int64"), x));
      return [];
    };
    asOneCall(() => atNode({ name: "probe", op: "Test" }, node));
    return x;
  };
  trace(traced, [spec("float32", ["n", "m", 6])]);
  return known;
}

const float = (s) => s.astype("float32");

test.each([
  ["m*n, -1", (s) => np.concatenate([s.get(":2").prod().reshape(1), np.array([-1], { dtype: "int64" })])],
  ["6, n", (s) => np.take(s, np.array([2, 0], { dtype: "int32" }))],
  ["floordiv(n, 2), floordiv(m, 2), 3", (s) => np.floorDivide(s, 2)],
  ["n, m, 6", (s) => np.where(s.equal(-1), 1, s)],
  ["n, m, 6", (s) => np.minimum(s, 2n ** 63n - 1n)],
  ["2*n, 2*m, 12", (s) => float(s).mul(2).floor().astype("int64")],
  ["m", (s, x) => np.stack([x.sum().astype("int64"), s.get(1)]).get(1)],
])("sizes fold to %s", (text, f) => expect(folded(f).join(", ")).toBe(text));

test.each([
  (s) => np.floorDivide(s.sub(5), 3),
  (s) => lax.div(s.sub(5), np.array(-2n)),
  (s) => np.mod(s.sub(4), 3),
  (s) => np.floorDivide(s.sub(5), 4),
  (s) => np.mod(s.sub(5), 4),
  (s) => np.where(s.greater(3), s.neg(), s.sub(2).abs()),
  (s) => np.logicalOr(s.equal(2), s.get(0).lessEqual(s)).astype("int32"),
  (s) => float(s).mul(1.5).sub(4).astype("int32"),
  (s) => float(s).div(3).ceil().astype("int32"),
  (s) => s.max().sub(s.min()),
])("what folds is what running gives: %s", (f) => {
  const sizes = folded(f);
  for (const [n, m] of [
    [0, 1],
    [2, 3],
    [4, 5],
    [9, 7],
  ]) {
    const values = sizes.map((size) => substituteDim(size, (name) => ({ n, m })[name]) + 0);
    expect(values).toEqual(Array.from(f(np.array([n, m, 6], { dtype: "int64" })).data(), Number));
  }
});

test("a product that float32 rounds does not fold", () => {
  expect(folded((s) => float(s).mul(0.7).floor())).toBeUndefined();
  expect(folded((s) => float(s).div(3).mul(3).floor())).toBeUndefined();
});

test("a value stays known inside a branch", () => {
  const f = (x) => {
    const flat = sizeTensor(x.shape).prod();
    return lax.cond(
      x.sum().greater(0),
      () => x.reshape(sizesOf(flat)),
      () => np.zeros(sizesOf(flat)),
    );
  };
  const g = jit(f, { target: "interpreter", specs: [spec("float32", ["n", 2])] });
  expect(g(np.ones([2, 2])).toArray()).toEqual([1, 1, 1, 1]);
});

test("a value that is needed and not known names the node", () => {
  expectFailure(() => folded((_, x) => x.argmax(), numbersOf), "traced-value", /"probe" \(Test\).*depends on data/);
  expectFailure(() => folded((s) => s, numbersOf), "traced-value", /"probe".*the size n/);
});
