import type { Attributes } from "../../compiler/ir/attributes.ts";
import { productOf } from "../../compiler/ir/dim.ts";
import type { ByKind, OpKind } from "../../compiler/ir/kinds.ts";
import { axesOf, omit, pick } from "../../compiler/ir/types.ts";
import { apply } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";
import { scan } from "../lax/control/loops.ts";
import { arctan2, hypot } from "../np/elementwise/angles.ts";
import { filled, op } from "./pointwise.ts";
import { broadcast, commonShape, join, narrow, reshape, transpose } from "./views.ts";

// Complex arithmetic, written in real ops on the real and imaginary parts. `apply` expands a complex op with these
// rules while it is traced, so complex ops need no derivative rules or kernels of their own.

type Parts = readonly [re: Tensor, im: Tensor];
type ComplexRule = (x: Parts, y: Parts, attributes?: Attributes) => Parts | Tensor;

export const partsOf = (z: Tensor): Parts => [apply("real", [z]), apply("imag", [z])];

/** Builds a complex tensor from its parts, which are broadcast together. */
export function fromParts([re, im]: Parts): Tensor {
  const shape = commonShape("lax.complex", [re.type.shape, im.type.shape]);
  return apply("complex", [broadcast(re, shape), broadcast(im, shape)]);
}

const select = (condition: Tensor, x: Tensor | number, y: Tensor | number): Tensor => op("select", condition, x, y);
const one = (): Parts => [filled([], 1, "float32"), filled([], 0, "float32")];

const product =
  (kind: OpKind) =>
  ([a, b]: Parts, [c, d]: Parts, attributes?: Attributes): Parts => {
    const times = (x: Tensor, y: Tensor): Tensor => apply(kind, [x, y], attributes);
    return [times(a, c).sub(times(b, d)), times(a, d).add(times(b, c))];
  };

/**
 * Divides by Smith's method: scaling by the larger part of the divisor keeps the intermediate values from overflowing.
 */
function divide([a, b]: Parts, [c, d]: Parts): Parts {
  const mostlyReal = c.abs().greaterEqual(d.abs());
  const large = select(mostlyReal, c, d);
  const small = select(mostlyReal, d, c);
  const ratio = small.div(select(large.equal(0), 1, large));
  const size = large.add(small.mul(ratio));
  const p = select(mostlyReal, a, b);
  const q = select(mostlyReal, b, a);
  const im = q.sub(p.mul(ratio)).div(size);
  return [p.add(q.mul(ratio)).div(size), select(mostlyReal, im, im.neg())];
}

/** Returns `size * factor`, except that an infinite size times 0 is 0 instead of NaN. */
const scaled = (size: Tensor, factor: Tensor): Tensor =>
  select(op("and", factor.equal(0), op("not", op("is_finite", size))), 1, size).mul(factor);

function exp([a, b]: Parts): Parts {
  const size = a.exp();
  return [size.mul(b.cos()), scaled(size, b.sin())];
}

const log = ([a, b]: Parts): Parts => [hypot(a, b).log(), arctan2(b, a)];

function log1p([a, b]: Parts): Parts {
  const small = a.abs().add(b.abs()).less(0.5);
  const p = select(small, a, 0);
  const q = select(small, b, 0);
  const near = p.mul(p.add(2)).add(q.square()).log1p().mul(0.5);
  const [far, angle] = log([a.add(1), b]);
  return [select(small, near, far), angle];
}

/** Computes the larger part of the root first, since it needs no subtraction, and derives the other part from it. */
function sqrt([a, b]: Parts): Parts {
  const right = a.greaterEqual(0);
  const large = hypot(a, b)
    .mul(0.5)
    .add(select(right, a, a.neg()).mul(0.5))
    .sqrt();
  const small = b.mul(0.5).div(select(large.equal(0), 1, large));
  const below = b.less(0);
  return [
    select(right, large, select(below, small.neg(), small)),
    select(right, small, select(below, large.neg(), large)),
  ];
}

function hyperbolic(x: Tensor): { sinh: Tensor; cosh: Tensor } {
  const up = x.expm1();
  const down = x.neg().expm1();
  return { sinh: up.sub(down).mul(0.5), cosh: up.add(down).mul(0.5).add(1) };
}

function tanh([a, b]: Parts): Parts {
  const t = a.tanh();
  const sin = b.sin();
  const cos = b.cos();
  return divide([t.mul(cos), sin], [cos, t.mul(sin)]);
}

function pow(x: Parts, y: Parts): Parts {
  const isZero = op("and", x[0].equal(0), x[1].equal(0));
  const [re, im] = exp(product("mul")(y, log([select(isZero, 1, x[0]), x[1]])));
  const vanishes = op("and", isZero, op("or", y[0].notEqual(0), y[1].notEqual(0)));
  return [select(vanishes, 0, re), select(vanishes, 0, im)];
}

/** Complex numbers are ordered by their real parts, and then by their imaginary ones. */
const ordered =
  (kind: OpKind) =>
  ([a, b]: Parts, [c, d]: Parts): Tensor =>
    select(a.equal(c), op(kind, b, d), op(kind, a, c));

const extreme =
  (kind: OpKind): ComplexRule =>
  (x, y) => {
    const first = ordered(kind)(x, y);
    return [select(first, x[0], y[0]), select(first, x[1], y[1])];
  };

/** Multiplies along `axes` by repeatedly multiplying one half by the other. A symbolic length needs a loop instead. */
function productAlong(z: Parts, axes: readonly number[]): Tensor {
  const { shape } = z[0].type;
  const kept = omit(shape, axes);
  const length = productOf(pick(shape, axes));
  let factors = reshape(transpose(fromParts(z), [...axes, ...omit(axesOf(shape), axes)]), [length, ...kept]);
  if (typeof length !== "number" || length === 0) {
    return scan((total: Tensor, factor: Tensor) => [total.mul(factor), null], filled(kept, 1, "complex64"), factors)[0];
  }
  for (let count = length; count > 1; count = Math.ceil(count / 2)) {
    const half = Math.floor(count / 2);
    const pairs = narrow(factors, 0, 0, half).mul(narrow(factors, 0, half, half));
    factors = count % 2 === 0 ? pairs : join([pairs, narrow(factors, 0, count - 1, 1)], 0);
  }
  return reshape(factors, kept);
}

const RULES: ByKind<ComplexRule> = {
  mul: product("mul"),
  matmul: product("matmul"),
  conv: product("conv"),
  div: divide,
  // The select makes the derivative at the origin 0 instead of NaN.
  abs: ([a, b]) => select(op("and", a.equal(0), b.equal(0)), 0, hypot(a, b)),
  sign([a, b]) {
    const size = hypot(a, b);
    const divisor = select(size.equal(0), 1, size);
    return [a.div(divisor), b.div(divisor)];
  },
  exp,
  expm1: ([a, b]) => [a.expm1().mul(b.cos()).sub(b.mul(0.5).sin().square().mul(2)), scaled(a.exp(), b.sin())],
  log,
  log1p,
  pow,
  sqrt,
  rsqrt: (x) => divide(one(), sqrt(x)),
  sin([a, b]) {
    const { sinh, cosh } = hyperbolic(b);
    return [scaled(cosh, a.sin()), sinh.mul(a.cos())];
  },
  cos([a, b]) {
    const { sinh, cosh } = hyperbolic(b);
    return [cosh.mul(a.cos()), scaled(sinh, a.sin()).neg()];
  },
  tanh,
  logistic([a, b]) {
    const [re, im] = tanh([a.mul(0.5), b.mul(0.5)]);
    return [re.add(1).mul(0.5), im.mul(0.5)];
  },
  eq: ([a, b], [c, d]) => op("and", a.equal(c), b.equal(d)),
  ne: ([a, b], [c, d]) => op("or", a.notEqual(c), b.notEqual(d)),
  lt: ordered("lt"),
  le: ordered("le"),
  gt: ordered("gt"),
  ge: ordered("ge"),
  min: extreme("lt"),
  max: extreme("gt"),
  is_nan: ([a, b]) => op("or", op("is_nan", a), op("is_nan", b)),
  is_finite: ([a, b]) => op("and", op("is_finite", a), op("is_finite", b)),
  reduce_prod: (z, _, attributes) => productAlong(z, attributes?.axes as number[]),
};

/** Expands a primitive of complex `inputs` into real ops. Returns undefined if `kind` has no rule here. */
export function expandComplexOp(kind: OpKind, inputs: readonly Tensor[], attributes?: Attributes): Tensor | undefined {
  const rule = RULES[kind];
  if (!rule) return undefined;
  const [x, y] = inputs.map(partsOf);
  const result = rule(x, y, attributes);
  return Array.isArray(result) ? fromParts(result as unknown as Parts) : (result as Tensor);
}
