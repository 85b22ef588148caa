import { MAX_COUNT } from "./counts.ts";
import { type SourcePosition, TracefuseError } from "./errors.ts";
import type { StageManifest } from "./manifest.ts";
import { fails, formatSizes, type Sizes } from "./sizes.ts";

// The errors of sizes that depend on data, which compiled code and the interpreter share.

/** Where a size is bound. `what` names it, as in "the length of np.nonzero". */
export interface BindingSite {
  readonly what: string;
  readonly position?: SourcePosition;
}

/** Throws unless `value` can be a size. One that is bound again, as a gradient may do, must keep its `earlier` value. */
export function checkBoundSize({ what, position }: BindingSite, value: number, earlier = value): void {
  if (value < 0) {
    throw new TracefuseError("invalid-argument", `The data makes ${what} negative: it is ${value}.`, position);
  }
  // A wider integer is clamped to this on its way to a size.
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

/** Adds the sizes that `stage` of the function `name` binds to `sizes`, and checks its conditions. `read` gives a word. */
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
  const unmet = stage.conditions.find((condition) => fails(condition, sizes));
  if (unmet) throw unmetCondition(name, stage, unmet.text, sizes);
}
