import type { Graph } from "../../compiler/ir/graph.ts";
import { COMPILER_OPTION_NAMES, type CompilerOptions } from "../../compiler/options.ts";
import { checkOptions } from "../../library/core/arguments.ts";
import { type JitOptions, jit, trace } from "../../library/index.ts";
import type { AnyFunction } from "../../library/transforms/functions.ts";
import { ArgumentSpecs } from "../../library/transforms/jit-specs.ts";
import { TracefuseError } from "../../runtime/errors.ts";

export interface Model {
  readonly graph: Graph;
  readonly options: CompilerOptions;
  /** Compiles the function, and calls it on the example arguments. */
  run(): unknown;
}

function chooseFunction(exports: Record<string, unknown>): AnyFunction {
  const functions = Object.values(exports).filter((value) => typeof value === "function");
  const chosen = exports.default ?? (functions.length === 1 ? functions[0] : undefined);
  if (typeof chosen === "function") return chosen as AnyFunction;
  throw new TracefuseError(
    "invalid-model",
    "Export the function to compile, as in: export default function f(x: Tensor) { … }",
  );
}

/** Traces the function that the edited module exports, on the `args`, `specs` and `options` that it exports. */
export function traceModel(exports: Record<string, unknown>): Model {
  const f = chooseFunction(exports);
  const { args = f.length === 0 ? [] : undefined, specs } = exports;
  if (!Array.isArray(args) || args.length < f.length) {
    const reason =
      "Export an array with an example of each argument, as in: export const args = [np.array([1, 2, 3])];";
    throw new TracefuseError("invalid-model", reason);
  }
  const options: CompilerOptions = checkOptions(
    "the playground",
    exports.options as CompilerOptions,
    COMPILER_OPTION_NAMES,
  );
  const compiled = jit(f, { ...options, specs: specs as JitOptions["specs"] });
  const generalized = specs === undefined ? args : new ArgumentSpecs(f, specs).bind(args, () => false).generalized;
  // Tracing through `jit` fills its cache, so the graph that is shown is the one that runs.
  return {
    graph: trace(compiled, generalized),
    options: { ...options, dump: undefined },
    run: () => compiled(...args),
  };
}
