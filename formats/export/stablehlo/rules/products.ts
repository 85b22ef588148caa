import { axesOf, range } from "../../../../compiler/ir/types.ts";
import { i64, i64s, list, record } from "../syntax.ts";
import { type Numbers, type Rule, type Rules, rule } from "./rule.ts";

/** By default, an accelerator multiplies float32 with far fewer bits. */
const FULL_PRECISION = list(new Array(2).fill("#stablehlo<precision HIGHEST>"));

const product = <A>(name: string, describe: (attributes: A, rank: number) => Record<string, string>): Rule<A> =>
  rule<A>((b, inputs, { attributes, output }) => {
    if (inputs[0].shape.includes(0)) return b.full(output, 0);
    const { shape } = output;
    const described = { ...describe(attributes, shape.length), precision_config: FULL_PRECISION };
    return b.widened(inputs, (x, y) => b.op(name, [x, y], { dtype: x.dtype, shape }, described));
  });

export const PRODUCTS: Rules = {
  matmul: product("dot_general", (_, rank) => ({
    dot_dimension_numbers: record("dot", {
      lhs_batching_dimensions: range(0, rank - 2),
      rhs_batching_dimensions: range(0, rank - 2),
      lhs_contracting_dimensions: [rank - 1],
      rhs_contracting_dimensions: [rank - 2],
    }),
  })),
  conv: product<{ strides: Numbers; dilation: Numbers; groups: number }>(
    "convolution",
    ({ strides, dilation, groups }) => {
      const image = list(["b", ...axesOf(strides), "f"]);
      return {
        dimension_numbers: `#stablehlo.conv<${image}x${list([...axesOf(strides), "i", "o"])}->${image}>`,
        window_strides: i64s(strides),
        rhs_dilation: i64s(dilation),
        feature_group_count: i64(groups),
        batch_group_count: i64(1),
      };
    },
  ),
};
