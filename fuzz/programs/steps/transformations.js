import { callStep, regionStep } from "../program.js";
import {
  checkpoint,
  customJvp,
  customVjp,
  grad,
  isFloat,
  jacfwd,
  jacrev,
  jit,
  jvp,
  lax,
  np,
  valueAndGrad,
  vjp,
  vmap,
} from "../tracefuse.js";
import { MAX_UNROLLED, slotLike, stacked, unrolled } from "./control.js";
import { cast } from "./elementwise.js";

/** A body to differentiate: `f(call)` is its function, from and to floats. */
function differentiable(s, a, times = 1) {
  const dtype = isFloat(a.dtype) ? a.dtype : "float32";
  const body = s.body([s.slot(dtype, a.shape)], times);
  const f = (call) => (x) => {
    const [y] = call(body, x);
    return isFloat(y.dtype) ? y : cast(y, dtype);
  };
  return { body, f, dtype };
}

/** Values that differ from one element to the next, so that a cotangent in the wrong place shows. */
const pattern = (y) => np.remainder(lax.iota("int32", y.size), 5).sub(1).reshape(y.shape).astype(y.dtype);

export const TRANSFORMATIONS = {
  grad(s, a) {
    const { body, f, dtype } = differentiable(s, a);
    const total = (call) => (x) => np.sum(f(call)(x));
    const form = s.pick([
      (call, x) => grad(total(call))(x),
      (call, x) => valueAndGrad(total(call))(x),
      (call, x) => {
        const [y, back] = vjp(f(call), x);
        return [y, ...back(pattern(y))];
      },
    ]);
    return regionStep([body], ({ call }, x) => form(call, cast(x, dtype)), a);
  },
  jvp(s, a) {
    const { body, f, dtype } = differentiable(s, a);
    return regionStep([body], ({ call }, x, t) => jvp(f(call), [cast(x, dtype)], [t]), a, s.operand(dtype, a.shape));
  },
  /** Reverse mode, of which the plain form is forward mode. */
  jacobian(s, a) {
    const count = a.sizes.reduce((product, size) => product * size, 1);
    s.require(count <= 40);
    const { body, f, dtype } = differentiable(s, a, count);
    const jacobian = ({ call, plainForm }, x) =>
      (plainForm ? jacfwd : jacrev)((v) => f(call)(v).astype(dtype))(cast(x, dtype));
    // Forward mode cannot pass a custom VJP, and a printed gradient is printed only in reverse.
    const oneWay = ({ steps }) =>
      steps.some((step) => ["customRule", "effect"].includes(step.name) || step.bodies.some(oneWay));
    s.require(!oneWay(body));
    return regionStep([body], jacobian, a);
  },
  vmap(s, a) {
    const axis = s.axis(a);
    const size = a.sizes[axis];
    const other = s.operand(s.dtype(), s.flip() ? a.shape : [a.shape[axis]]);
    const inAxes = [other.ndim === a.ndim ? axis : 0, axis];
    const examples = [other, a].map(({ dtype, shape }, i) => s.slot(dtype, shape.toSpliced(inAxes[i], 1)));
    const body = s.body(examples, size);
    const outAxes = s.pick([0, 0, -1]);
    const mapped = ({ call, plainForm }, ...xs) => {
      if (!plainForm || size === 0) return vmap((...example) => call(body, ...example), { inAxes, outAxes })(...xs);
      const rows = xs.map((x, i) => np.moveaxis(x, inAxes[i], 0));
      const results =
        size > MAX_UNROLLED
          ? lax.map((example) => call(body, ...example), rows)
          : stacked(unrolled(size, (i) => call(body, ...rows.map((x) => x.get(i)))));
      return results.map((y) => np.moveaxis(y, 0, outAxes));
    };
    return regionStep([body], mapped, other, a);
  },
  wrap(s, a) {
    const body = s.body([slotLike(s, a)]);
    const wrap = s.pick([checkpoint, checkpoint, jit]);
    return regionStep(
      [body],
      ({ call, plainForm }, x) => (plainForm ? call(body, x) : wrap((v) => call(body, v))(x)),
      a,
    );
  },
  customRule(s, a) {
    s.require(isFloat(a.dtype));
    const product = (x, y) => x.mul(y);
    const forward = customJvp(product, ([x, y], [dx, dy]) => [forward(x, y), dx.mul(3).add(dy.mul(x))]);
    // Both rules are wrong, so that ignoring one shows. They are linear, as a rule must be.
    const reverse = customVjp(product, { fwd: (x, y) => [x.mul(y), y], bwd: (y, g) => [g.mul(y.add(1)), null] });
    return callStep(s.pick([forward, reverse]), a, s.operand(a.dtype, a.shape));
  },
};
