import { type Attention, operandsOf } from "../../compiler/ops/primitives/attention/form.ts";
import { apply } from "../core/dispatch.ts";
import type { Tensor } from "../core/tensor.ts";

export type { Attention };

/** Applies the op `attention` to operands that already have the required shapes and dtypes. */
export const attend = (attention: Attention<Tensor>): Tensor => apply("attention", ...operandsOf(attention));
