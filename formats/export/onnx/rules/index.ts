import { ARITHMETIC } from "./arithmetic.ts";
import { BITS } from "./bits.ts";
import { EFFECTS } from "./checks.ts";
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
  ...EFFECTS,
};
