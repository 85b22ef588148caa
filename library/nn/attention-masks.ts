import { fail } from "../../compiler/ir/location.ts";
import type { Shape } from "../../compiler/ir/types.ts";
import { shapeMismatch } from "../../compiler/ops/rules/operands.ts";
import { checkInteger, checkList } from "../core/arguments.ts";
import { toIndex, toTensor } from "../core/operands.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { op } from "../primitives/pointwise.ts";
import { checkBroadcastable, iota, mayMatch, reshape } from "../primitives/views.ts";
import type { AttentionOptions } from "./attention.ts";

/**
 * What the options of attention hide. `mask` broadcasts to `shape`, that of the logits, and says which keys each query
 * sees. `counted` says which queries lie within their sequence.
 */
export function attentionMasks(
  caller: string,
  options: AttentionOptions,
  shape: Shape,
): { mask?: Tensor; counted?: Tensor } {
  const [batch, , queries, keys] = shape;
  const within = (option: string, lengths: TensorLike | undefined, axis: number): Tensor | undefined => {
    if (lengths === undefined) return undefined;
    const ends = toIndex(`The option ${option} of ${caller}`, lengths);
    if (!mayMatch(ends.type.shape, [batch])) shapeMismatch(caller, `${option} of [${batch}]`, [ends.type.shape]);
    return op(
      "lt",
      iota(
        shape.map((size, i) => (i === axis ? size : 1)),
        axis,
      ),
      reshape(ends, [batch, 1, 1, 1]),
    );
  };
  const counted = within("querySeqLengths", options.querySeqLengths, 2);
  const masks = [counted, within("keyValueSeqLengths", options.keyValueSeqLengths, 3)].filter(
    (mask) => mask !== undefined,
  );

  if (options.mask !== undefined) {
    const visible = checkBroadcastable(caller, "a mask", toTensor(caller, options.mask), shape);
    if (visible.dtype !== "bool")
      fail("dtype-mismatch", `The mask of ${caller} must be bool, but got ${visible.dtype}.`);
    masks.push(visible);
  }
  const window = options.localWindowSize;
  if (window !== undefined) {
    const sides = Array.isArray(window) ? checkList(caller, "localWindowSize", window, 2) : [window, window];
    const [left, right] = sides.map((side) => checkInteger(caller, "localWindowSize", side));
    const ahead = op("sub", iota([queries, keys], 1), iota([queries, keys], 0));
    masks.push(op("and", op("ge", ahead, -left), op("le", ahead, right)));
  }
  return { mask: masks.length > 0 ? masks.reduce((a, b) => op("and", a, b)) : undefined, counted };
}
