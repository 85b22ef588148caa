import { DTYPES, type DType, isInteger } from "../../compiler/ir/dtype.ts";
import { checkChoice, checkFlag } from "../core/arguments.ts";
import type { Tensor, TensorLike } from "../core/tensor.ts";
import { toScalar } from "../primitives/pointwise.ts";

// The options for indices that are out of range.

const MODES = ["clip", "fill", "drop", "promise_in_bounds"] as const;

/** Hints about the indices. They have no effect on the result, even if they are wrong. */
export interface IndexHints {
  readonly indicesAreSorted?: boolean;
  readonly uniqueIndices?: boolean;
}

export interface IndexOptions extends IndexHints {
  /**
   * What an index out of range does. "clip" uses the nearest element. With "fill" or "drop", reads give a fill value
   * and updates are skipped.
   */
  readonly mode?: (typeof MODES)[number] | null;
  /** Whether negative indices count from the end, which is the default, or are out of range. */
  readonly wrapNegativeIndices?: boolean | null;
}

export const INDEX_HINTS = ["indicesAreSorted", "uniqueIndices"] as const;
export const INDEX_OPTIONS = ["mode", "wrapNegativeIndices", ...INDEX_HINTS] as const;

export function checkHints(caller: string, hints: IndexHints): void {
  for (const name of INDEX_HINTS) checkFlag(caller, name, hints[name] ?? false);
}

/**
 * Reads the options for indices out of range. `defaultMode` is "drop" for an update, and one of the others for a read.
 */
export function readBounds(caller: string, options: IndexOptions, defaultMode: "clip" | "fill" | "drop") {
  checkHints(caller, options);
  const mode = checkChoice(caller, "mode", options.mode ?? defaultMode, MODES);
  return {
    clips: mode === "promise_in_bounds" ? defaultMode !== "drop" : mode === "clip",
    wraps: checkFlag(caller, "wrapNegativeIndices", options.wrapNegativeIndices ?? true),
  };
}

/** Returns the value that a read out of range gives. */
export function fillFor(caller: string, fillValue: TensorLike | null | undefined, dtype: DType): Tensor {
  const { kind, lowest, highest } = DTYPES[dtype];
  const defaultFill = kind === "signed" ? lowest : isInteger(dtype) || dtype === "bool" ? highest : Number.NaN;
  return toScalar(caller, "fillValue", fillValue ?? defaultFill, dtype);
}
