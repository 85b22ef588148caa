import { DTYPES, type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { checkChoice, checkFlag } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { toScalar } from "../primitives/pointwise.ts";

// What becomes of positions that are out of range.

const MODES = ["clip", "fill", "drop", "promise_in_bounds"] as const;

/** Promises about the indices. No result depends on whether they are kept. */
export interface IndexHints {
  readonly indicesAreSorted?: boolean;
  readonly uniqueIndices?: boolean;
}

export interface IndexOptions extends IndexHints {
  /** Out of range, "clip" takes the nearest place. With "fill" or "drop", reads are filled in and updates are skipped. */
  readonly mode?: (typeof MODES)[number] | null;
  /** Whether negative positions count from the end, which is the default, or are out of range. */
  readonly wrapNegativeIndices?: boolean | null;
}

export const INDEX_HINTS = ["indicesAreSorted", "uniqueIndices"] as const;
export const INDEX_OPTIONS = ["mode", "wrapNegativeIndices", ...INDEX_HINTS] as const;

export function checkHints(caller: string, hints: IndexHints): void {
  for (const name of INDEX_HINTS) checkFlag(caller, name, hints[name] ?? false);
}

/** `usual` is the default mode: "drop" for an update, and for a read one of the others. */
export function readBounds(caller: string, options: IndexOptions, usual: "clip" | "fill" | "drop") {
  checkHints(caller, options);
  const mode = checkChoice(caller, "mode", options.mode ?? usual, MODES);
  return {
    clips: mode === "promise_in_bounds" ? usual !== "drop" : mode === "clip",
    wraps: checkFlag(caller, "wrapNegativeIndices", options.wrapNegativeIndices ?? true),
  };
}

/** What a read out of range gives. */
export function fillFor(caller: string, fillValue: TensorLike | null | undefined, dtype: DType): Tensor {
  const { kind, lowest, highest } = DTYPES[dtype];
  const usual = kind === "signed" ? lowest : isInteger(dtype) || dtype === "bool" ? highest : Number.NaN;
  return toScalar(caller, "fillValue", fillValue ?? usual, dtype);
}
