import { FLOAT, INT64 } from "../../test/support/onnx-graphs.js";

// Shape arithmetic as exporters write it. A size is the name of an int64 vector of one element.

const DOUBLE = 11;

export const sizeAlong = (d, x, axis) =>
  d.rng.flip()
    ? d.op("Gather", [d.op("Shape", [x]), d.ints(axis)])
    : d.op("Shape", [x], { start: axis, end: axis + 1 });

function anyAxisSize(d) {
  const x = d.tensor((shape) => shape.length > 0);
  return sizeAlong(d, x, d.rng.below(x.shape.length));
}

function inFloats(d, depth) {
  const { rng } = d;
  const to = rng.chance(0.2) ? DOUBLE : FLOAT;
  const cast = (x) => d.op("Cast", [x], { to });
  const constant = () => cast(d.float(rng.pick([0.5, 0.7, 1.3, 1.5, 2, 3, 7])));
  let value = cast(randomSize(d, depth - 1));
  for (let count = rng.between(1, 3); count > 0; count--) {
    const x = value;
    value = rng.pick([
      () => d.op(rng.pick(["Mul", "Div", "Add", "Max", "Min"]), [x, constant()]),
      () => d.op(rng.pick(["Mul", "Div"]), [x, constant()]),
      () => d.op("Div", [x, d.op("Max", [cast(anyAxisSize(d)), constant()])]),
      () => d.op(rng.pick(["Floor", "Ceil", "Round"]), [x]),
      () => d.op("Sqrt", [d.op("Abs", [x])]),
      () => d.op("Pow", [d.op("Abs", [x]), cast(d.float(0.5))]),
      () => d.op("Where", [d.op(rng.pick(["Less", "GreaterOrEqual"]), [x, constant()]), constant(), x]),
    ])();
  }
  return d.op("Cast", [value], { to: INT64 });
}

export const sizeCondition = (d, depth = 1) =>
  d.op(d.rng.pick(["Equal", "Greater", "Less"]), [randomSize(d, depth), randomSize(d, 0)]);

export function randomSize(d, depth = 2) {
  const { rng } = d;
  if (depth <= 0 || rng.chance(0.4)) return rng.chance(0.25) ? d.ints(rng.between(0, 3)) : anyAxisSize(d);
  const inner = () => randomSize(d, depth - 1);
  return rng.pick([
    () => d.op(rng.pick(["Add", "Sub", "Mul", "Min", "Max"]), [inner(), inner()]),
    () => d.op("Sub", [inner(), d.ints(rng.between(1, 3))]),
    () => d.op(rng.pick(["Div", "Mod"]), [inner(), d.ints(rng.between(2, 3))]),
    () => d.op("Where", [sizeCondition(d, depth - 1), inner(), inner()]),
    () => inFloats(d, depth),
  ])();
}

export const shapeFrom = (d, sizes) => (sizes.length > 0 ? d.op("Concat", sizes, { axis: 0 }) : d.ints());
