import type { Location } from "./location.ts";

/** The options of `jit` that still hold when its function is traced into another. */
export interface InheritedOptions {
  readonly timeout?: number;
  readonly deterministic?: true;
  readonly debug?: {
    readonly printOutputs?: true;
    readonly checkInputNumerics?: true;
    readonly checkOutputNumerics?: true;
    readonly disableConstantFolding?: true;
  };
}

/**
 * Extra facts about an op's origin, mostly for `findNaN`. They are stored on its location, because every transform and
 * pass already preserves that.
 */
export interface Marks {
  /** The name of the user's op whose derivative this op helps to compute. */
  readonly gradientOf?: string;
  /** The op belongs to a backward pass, which runs in the reverse order of the source. */
  readonly transposed?: boolean;
  /**
   * Under `vmap`, an op in a branch or a loop runs for every example (lane), but its result is used only for some. Each
   * entry identifies the lane mask of one enclosing branch or loop.
   */
  readonly lanes?: readonly object[];
  /** The op computes this lane mask, or selects by it. */
  readonly showsLanes?: object;
  /** The library expects NaNs here, and masks them away. */
  readonly masked?: boolean;
  /** The op comes from a function that was jitted with `findNaN`. */
  readonly watched?: boolean;
  /** The op comes from a function that was jitted with these options. */
  readonly options?: InheritedOptions;
}

class MarkedLocation implements Location {
  readonly source: Location | undefined;
  readonly marks: Marks;

  constructor(source: Location | undefined, marks: Marks) {
    this.source = source;
    this.marks = marks;
  }

  get position(): Location["position"] {
    return this.source?.position;
  }
}

/** `location` with more marks. Its position is still computed lazily. */
export const markLocation = (location: Location | undefined, marks: Marks): Location =>
  new MarkedLocation(location?.source ?? location, Object.assign({}, location?.marks, marks));

/**
 * The location for an op at `own` when it is inlined from a region of an op at `outer`. It inherits the outer marks,
 * and the outer position if it has none.
 */
export function inlinedLocation(own: Location | undefined, outer: Location | undefined): Location | undefined {
  if (!own || !outer || own === outer) return own ?? outer;
  const hasOnlyMarks = own.marks && !own.source;
  if (!outer.marks && !hasOnlyMarks) return own;
  const lanes = [...new Set([...(outer.marks?.lanes ?? []), ...(own.marks?.lanes ?? [])])];
  return markLocation(hasOnlyMarks ? outer : own, { ...outer.marks, ...own.marks, lanes });
}
