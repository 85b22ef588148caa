import { omit } from "../../../../compiler/ir/types.ts";
import { type Hlo, type HloBuilder, scalarOf } from "../builder.ts";
import { i64, i64s, infoOf, list } from "../syntax.ts";
import { type Numbers, type Rules, rule } from "./rule.ts";

const IDENTITIES = { add: 0, multiply: 1, minimum: Infinity, maximum: -Infinity, or: 0, and: Infinity };
type Combiner = keyof typeof IDENTITIES;

const identity = (b: HloBuilder, name: Combiner, { dtype }: Hlo): Hlo =>
  b.full(scalarOf(dtype), name === "and" && infoOf(dtype).kind === "signed" ? -1 : IDENTITIES[name]);

function reduce(b: HloBuilder, name: Combiner, x: Hlo, axes: Numbers): Hlo {
  const type = { dtype: x.dtype, shape: omit(x.shape, axes) };
  return b.op("reduce", [x, identity(b, name, x)], type, { dimensions: i64s(axes) }, [b.combiner(name, x.dtype)]);
}

const reduction = (name: Combiner) =>
  rule<{ axes: Numbers }>((b, inputs, { attributes }) => b.widened(inputs, (x) => reduce(b, name, x, attributes.axes)));

/** On a CPU, XLA passes a large array to a library whose minimum and maximum skip NaN, so a second reduction finds NaN. */
const extreme = (name: Combiner) =>
  rule<{ axes: Numbers }>((b, [x], { attributes: { axes } }) => {
    const result = reduce(b, name, x, axes);
    if (infoOf(x.dtype).kind !== "float") return result;
    return b.select(reduce(b, "and", b.compare("EQ", x, x), axes), result, NaN);
  });

/** A `reduce_window` as long as the axis, which XLA recognizes and rewrites as a parallel prefix scan. */
const cumulative = (name: Combiner) =>
  rule<{ axis: number }>((b, inputs, { attributes: { axis }, output: { shape } }) => {
    const window = shape.map((size, i) => (i === axis ? size : 1));
    const attributes = {
      window_dimensions: i64s(window),
      padding: `dense<${list(window.map((size) => list([size - 1, 0])))}> : tensor<${shape.length}x2xi64>`,
    };
    return b.widened(inputs, (x) =>
      b.op("reduce_window", [x, identity(b, name, x)], x, attributes, [b.combiner(name, x.dtype)]),
    );
  });

/** Whether `x` lies strictly beyond `y` in `direction`, where NaN is beyond every number. */
function beyond(b: HloBuilder, direction: "LT" | "GT", x: Hlo, y: Hlo): Hlo {
  const ordered = b.compare(direction, x, y);
  if (infoOf(x.dtype).kind !== "float") return ordered;
  return b.map("or", ordered, b.map("and", b.compare("NE", x, x), b.compare("EQ", y, y)));
}

/** The first NaN wins, and otherwise the first of equal values. */
const argExtreme = (name: "minimum" | "maximum", direction: "LT" | "GT") =>
  rule<{ axis: number }>((b, [x], { attributes: { axis }, output }) => {
    const pair = [scalarOf(x.dtype), scalarOf("int32")];
    const body = ([p, i, q, j]: Hlo[]): Hlo[] => {
      const tieWon = b.map("and", b.map("not", beyond(b, direction, q, p)), b.compare("LT", i, j));
      const wins = b.map("or", beyond(b, direction, p, q), tieWon);
      return [b.select(wins, p, q), b.select(wins, i, j)];
    };
    const operands = [x, b.iota(x.shape, axis), identity(b, name, x), b.full(pair[1], Infinity)];
    const results = [{ dtype: x.dtype, shape: output.shape }, output];
    return b.emit("reduce", operands, results, { dimensions: i64s([axis]) }, [
      { parameters: [...pair, ...pair], body },
    ])[1];
  });

export const REDUCTIONS: Rules = {
  reduce_sum: reduction("add"),
  reduce_prod: reduction("multiply"),
  reduce_min: extreme("minimum"),
  reduce_max: extreme("maximum"),
  reduce_and: reduction("and"),
  reduce_or: reduction("or"),
  argmin: argExtreme("minimum", "LT"),
  argmax: argExtreme("maximum", "GT"),
  cumsum: cumulative("add"),
  cumprod: cumulative("multiply"),
  cummin: cumulative("minimum"),
  cummax: cumulative("maximum"),
  sort: rule<{ axis: number }>((b, inputs, { attributes: { axis } }) =>
    b.emit("sort", inputs, inputs, { dimension: i64(axis), is_stable: "true" }, [
      {
        parameters: inputs.flatMap(({ dtype }) => [scalarOf(dtype), scalarOf(dtype)]),
        body: ([first, second]) => [beyond(b, "GT", second, first)],
      },
    ]),
  ),
};
