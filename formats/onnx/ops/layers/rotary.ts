import { type Dim, subDims } from "../../../../compiler/ir/dim.ts";
import type { Tensor } from "../../../../library/core/tensor.ts";
import { np } from "../../../../library/namespaces.ts";
import { narrow, reshape } from "../../../../library/primitives/views.ts";
import type { OnnxNode } from "../node.ts";
import { divideEvenly } from "./heads.ts";

/** A rotary embedding, which turns pairs of features by angles that depend on the token's position. */
export interface RotarySettings {
  /** `[batch, length, pairs]`, as is `sin`. */
  readonly cos: Tensor;
  readonly sin: Tensor;
  /** How many features at the start of each head are turned. */
  readonly width: Dim;
  /** Whether a pair is two neighbours. Otherwise it has one feature from each half of `width`. */
  readonly interleaved: boolean;
}

/** `x`, `[batch, heads, length, size]`, with a rotary embedding. */
export function applyRotary(x: Tensor, { cos, sin, width, interleaved }: RotarySettings, node: OnnxNode): Tensor {
  const outer = x.shape.slice(0, 3);
  const pairs = divideEvenly(width, 2, node);
  const rest = subDims(x.shape[3], width);
  if (typeof rest === "number" && rest < 0) {
    node.refuse(`It cannot rotate ${width} features of a head of ${x.shape[3]}.`);
  }
  if (cos.shape[2] !== pairs || sin.shape[2] !== pairs) {
    node.refuse(`Its caches must have ${pairs} angles for each position.`);
  }
  const axis = interleaved ? 4 : 3;
  const paired = reshape(narrow(x, 3, 0, width), interleaved ? [...outer, pairs, 2] : [...outer, 2, pairs]);
  const [a, b] = np.unstack(paired, { axis });
  const [c, s] = [cos, sin].map((cache) => np.expandDims(cache, 1));
  const turned = reshape(np.stack([c.mul(a).sub(s.mul(b)), s.mul(a).add(c.mul(b))], { axis }), [...outer, width]);
  return rest === 0 ? turned : np.concatenate([turned, narrow(x, 3, width, rest)], { axis: 3 });
}
