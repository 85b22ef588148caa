import type { Bindings } from "../fixed/bindings.ts";
import { choices, refuse } from "../report.ts";
import type { Leaf } from "./declaration.ts";

/** What a command wants of a model. */
export interface Request {
  /** The functions named by `--function`. */
  readonly names: readonly string[] | undefined;
  /** The tensors of an imported graph named by `--output`. */
  readonly outputs?: readonly string[];
  /** Whether the command works on exactly one function. */
  readonly single: boolean;
  readonly dims: ReadonlyMap<string, number>;
  /** Types by dotted path, which take the place of annotations. */
  readonly specs: ReadonlyMap<string, Leaf>;
  /** The parameters that `--weights` and `--const` fix. */
  readonly fixed: Bindings;
  /** Types by dotted path, which fill in what neither an annotation nor a spec says. */
  readonly examples?: ReadonlyMap<string, Leaf>;
}

/** The names, among those `available`, of the functions to trace. */
export function selectFunctions(file: string, available: readonly string[], { names, single }: Request): string[] {
  const listing = choices("functions", available);
  const stray = names?.find((name) => !available.includes(name));
  if (stray !== undefined) refuse("usage", `${file} has no function "${stray}". ${listing}`);
  const selected = [...new Set(names ?? available)];
  if (single && selected.length > 1) refuse("usage", `Choose one function of ${file} with --function. ${listing}`);
  return selected;
}

export function checkDims(file: string, symbols: Iterable<string>, { dims }: Request): void {
  const known = [...new Set(symbols)];
  const stray = [...dims.keys()].find((name) => !known.includes(name));
  if (stray !== undefined) refuse("usage", `${file} has no size named "${stray}". ${choices("named sizes", known)}`);
}
