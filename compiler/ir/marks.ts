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

/** What is known of an op's origin beyond its line. Marks ride on the location, so whatever keeps that keeps them. */
export interface Marks {
  /** The op of the user's whose derivative this op is part of. */
  readonly gradientOf?: string;
  /** The op belongs to a backward pass, which runs in the reverse order of the source. */
  readonly transposed?: boolean;
  /** Under `vmap`, the op counts only in some lanes: one identity for each set of lanes that encloses it. */
  readonly lanes?: readonly object[];
  /** The op works out that set of lanes, or selects by it. */
  readonly showsLanes?: object;
  /** The library expects NaNs here, and masks them away. */
  readonly masked?: boolean;
  /** The op comes from a function that was jitted with `findNaN`. */
  readonly watched?: boolean;
  /** The op comes from a function that was jitted with these. */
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

/** `location` with more marks. Its position is still worked out only on first use. */
export const marked = (location: Location | undefined, marks: Marks): Location =>
  new MarkedLocation(location?.source ?? location, Object.assign({}, location?.marks, marks));

/** The location of an op that has been taken out of one at `outer`. */
export function within(own: Location | undefined, outer: Location | undefined): Location | undefined {
  if (!own || !outer || own === outer) return own ?? outer;
  const unplaced = own.marks && !own.source;
  if (!outer.marks && !unplaced) return own;
  const lanes = [...new Set([...(outer.marks?.lanes ?? []), ...(own.marks?.lanes ?? [])])];
  return marked(unplaced ? outer : own, { ...outer.marks, ...own.marks, lanes });
}
