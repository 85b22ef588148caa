import { ARITHMETIC } from "./arithmetic.ts";
import { BITS } from "./bits.ts";
import { CONTROL } from "./control.ts";
import { FOURIER } from "./fourier.ts";
import { INDEXING } from "./indexing.ts";
import { PRODUCTS } from "./products.ts";
import { REDUCTIONS } from "./reductions.ts";
import type { Rules } from "./rule.ts";
import { TRANSCENDENTAL } from "./transcendental.ts";
import { VIEWS } from "./views.ts";

export const RULES: Rules = {
  ...ARITHMETIC,
  ...TRANSCENDENTAL,
  ...BITS,
  ...VIEWS,
  ...INDEXING,
  ...REDUCTIONS,
  ...PRODUCTS,
  ...FOURIER,
  ...CONTROL,
};

/** The ops that `prepareForExport` leaves none of. */
export const PREPARED_AWAY = [
  ...["composite", "checkpoint", "custom_derivative", "custom_linear", "stop_gradient"],
  ...["check_numerics", "assert", "print", "print_gradient"],
  ...["complex", "real", "imag"],
];

export { LOWERED_OPS as REFUSED } from "../../lowered-ops.ts";
