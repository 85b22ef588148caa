import type { OpKind } from "../../compiler/ir/kinds.ts";

/** The ops that only the passes for tracefuse's own targets make, and that no export takes. */
export const LOWERED_OPS: readonly OpKind[] = [
  "block_prefixes",
  "radix_sort",
  "fft_stage",
  "fft_mirror",
  "repeat",
  "empty",
  "take_row",
  "put_row",
];
