import { MAX_COUNT } from "./counts.ts";
import { type SourcePosition, TracefuseError } from "./errors.ts";
import type { StageManifest } from "./manifest.ts";
import { formatSizes, type Sizes, violates } from "./sizes.ts";

// Checks on sizes that depend on data. Compiled code and the interpreter share them, and so give the same errors.

/** The op that computes a size from data. `what` names the size in errors, as in "the length of np.nonzero". */
export interface BindingSite {
  readonly what: string;
  readonly position?: SourcePosition;
}

/**
 * Throws unless `value` is a valid size. A gradient may bind a size again, which must then equal its `earlier` value.
 */
export function checkBoundSize({ what, position }: BindingSite, value: number, earlier = value): void {
  if (value < 0) {
    throw new TracefuseError("invalid-argument", `The data makes ${what} negative: it is ${value}.`, position);
  }
  // An int64 that is too large has been clamped to MAX_COUNT by now, so MAX_COUNT itself is refused too.
  if (value >= MAX_COUNT) {
    throw new TracefuseError(
      "limit-exceeded",
      `The data makes ${what} ${MAX_COUNT} or more, which is too large.`,
      position,
    );
  }
  if (value !== earlier) {
    throw new TracefuseError("shape-mismatch", `The data makes ${what} both ${earlier} and ${value}.`, position);
  }
}

/** The error of the function `name`, whose `condition` fails at `sizes`. */
export function unmetCondition(name: string, { what, position }: BindingSite, condition: string, sizes: Sizes) {
  const mentioned = new Map([...sizes].filter(([size]) => condition.includes(size)));
  const reason = `${name} needs ${condition}, but got ${formatSizes(mentioned)}, where ${what} depends on data.`;
  return new TracefuseError("shape-mismatch", reason, position);
}

/**
 * Adds the sizes that `stage` binds to `sizes`, and checks the stage's conditions. `read` returns the value that the
 * compiled code has stored in a word.
 */
export function bindStage(
  name: string,
  stage: StageManifest,
  sizes: Map<string, number>,
  read: (word: number) => number,
): void {
  for (const bound of stage.binds) {
    const value = read(bound.word);
    checkBoundSize(stage, value, bound.again ? sizes.get(bound.name) : value);
    sizes.set(bound.name, value);
  }
  const unmet = stage.conditions.find((condition) => violates(condition, sizes));
  if (unmet) throw unmetCondition(name, stage, unmet.text, sizes);
}
