import { type ArtefactFiles, type ArtefactOptions, artefactPhases } from "../compiler/artefact/index.ts";
import { Graph } from "../compiler/ir/graph.ts";
import { callSite, fail, translateEngineError } from "../compiler/ir/location.ts";
import { type Phases, runPhases } from "../compiler/ir/phases.ts";
import type { QuantizationReport } from "../compiler/options.ts";
import { COMPILER_OPTION_NAMES, checkCompilerOptions, QUANTIZATIONS } from "../compiler/options.ts";
import { checkOptions, describe, isPlainObject } from "./core/arguments.ts";
import { finishUnlessAborted } from "./execution/abortable.ts";
import { checkDebugOptions } from "./execution/debug-options.ts";
import type { AnyFunction } from "./transforms/functions.ts";
import { withSeedSpec } from "./transforms/model-seeds.ts";
import { traceVariants } from "./transforms/tracing.ts";

export interface CompileOptions extends ArtefactOptions {
  /** The name of the files, without extensions. The default is the name of the function. */
  readonly name?: string;
  /** Once this is aborted, `compile` rejects with the code `aborted`, and the signal's reason as its `cause`. */
  readonly signal?: AbortSignal;
}

interface Compilation {
  files: ArtefactFiles;
  /** What the option `quantize` did, if it was given. */
  quantization?: QuantizationReport;
}

/** Checks the options that only `compile` has, and those that it shares with `jit`. */
function checkCompileOptions(options: CompileOptions | undefined): CompileOptions {
  const known = [...COMPILER_OPTION_NAMES, "inline", "carry", "grow", "quantize", "name", "signal"] as const;
  const checked = checkOptions("compile", options, known);
  const { name, signal, ...settings } = checked;
  const { carry = {}, grow = [], quantize } = settings;
  const reject = (option: string, expected: string, value: unknown): never =>
    fail("invalid-option", `The option ${option} of compile must be ${expected}, but got ${describe(value)}.`);

  checkCompilerOptions("compile", settings);
  checkDebugOptions("compile", settings.debug);
  if (name !== undefined && (typeof name !== "string" || !/^[^\\/\0]+$/.test(name))) {
    reject("name", "the name of a file", name);
  }
  if ([grow].flat().some((size) => typeof size !== "string")) reject("grow", "a named size, or an array of them", grow);
  if (!isPlainObject(carry) || Object.values(carry).some((input) => typeof input !== "string")) {
    fail("invalid-option", 'The option carry of compile must name an input for each output, as in { state: "state" }.');
  }
  if (quantize !== undefined && !QUANTIZATIONS.includes(quantize)) {
    reject("quantize", '"int4", "int8" or "float16"', quantize);
  }
  if (signal !== undefined && typeof signal?.aborted !== "boolean") reject("signal", "an AbortSignal", signal);
  return checked;
}

/**
 * Compiles a function or a graph into an artefact: a standalone module with no dependencies. A function is traced on
 * arguments like `args`. The artefact has one method, named after the function, or `main` if that has no name.
 */
export function compile(
  f: AnyFunction | Graph,
  args?: readonly unknown[],
  options?: CompileOptions,
): Promise<Compilation>;
export function compile(graph: Graph, options: CompileOptions): Promise<Compilation>;
export async function compile(
  source: AnyFunction | Graph,
  args?: unknown,
  options?: CompileOptions,
): Promise<Compilation> {
  const isGraph = source instanceof Graph;
  if (!isGraph && typeof source !== "function") {
    fail("invalid-argument", `compile needs a function or a graph, but got ${describe(source)}.`);
  }
  const given = isGraph && isPlainObject(args) ? (args as CompileOptions) : options;
  const { name, signal, ...settings } = checkCompileOptions(given);
  const reported: Omit<Compilation, "files"> = {};
  const onQuantized = (report: QuantizationReport): void => {
    reported.quantization = report;
  };
  function* phases(): Phases<ArtefactFiles> {
    const variants = isGraph ? undefined : traceVariants(source, withSeedSpec(source, (args ?? []) as unknown[]));
    const graph = variants?.usual ?? (source as Graph);
    yield;
    const fileName = name ?? graph.name.replace(/[^\p{L}\p{N}_$-]+/gu, "_");
    return yield* artefactPhases(fileName, [{ graph, variants }], { ...settings, onQuantized });
  }
  try {
    const files = signal ? await finishUnlessAborted(phases(), signal, callSite()) : runPhases(phases());
    return { files, ...reported };
  } catch (error) {
    throw translateEngineError(error);
  }
}
