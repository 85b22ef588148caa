import type { ConstantBindings } from "../constants/bindings.ts";
import { listChoices } from "../display/text.ts";
import { refuse } from "../report.ts";
import type { InputType } from "./declaration.ts";

/** Which functions of a model to trace, and what the flags say about their parameters. */
export interface ModelRequest {
  /** The functions named by `--function`. */
  readonly names: readonly string[] | undefined;
  /** The tensors of an imported graph named by `--output`. */
  readonly outputs?: readonly string[];
  /** Whether the command works on exactly one function. */
  readonly single: boolean;
  readonly dims: ReadonlyMap<string, number>;
  /** Types by dotted path, which take the place of annotations. */
  readonly specs: ReadonlyMap<string, InputType>;
  /** The parameters that `--weights` and `--const` fix. */
  readonly fixed: ConstantBindings;
  /** Types by dotted path, which fill in what neither an annotation nor a spec says. */
  readonly examples?: ReadonlyMap<string, InputType>;
}

/** The names, among those `available`, of the functions to trace. */
export function selectFunctions(file: string, available: readonly string[], { names, single }: ModelRequest): string[] {
  const listing = listChoices("functions", available);
  const stray = names?.find((name) => !available.includes(name));
  if (stray !== undefined) refuse("usage", `${file} has no function "${stray}". ${listing}`);
  const selected = [...new Set(names ?? available)];
  if (single && selected.length > 1) refuse("usage", `Choose one function of ${file} with --function. ${listing}`);
  return selected;
}

export function checkDims(file: string, symbols: Iterable<string>, { dims }: ModelRequest): void {
  const known = [...new Set(symbols)];
  const stray = [...dims.keys()].find((name) => !known.includes(name));
  if (stray !== undefined)
    refuse("usage", `${file} has no size named "${stray}". ${listChoices("named sizes", known)}`);
}
