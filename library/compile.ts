import { type ArtefactFiles, type ArtefactOptions, artefactPhases } from "../compiler/artefact/index.ts";
import { Graph } from "../compiler/ir/graph.ts";
import { callSite, fail, withCode } from "../compiler/ir/location.ts";
import { finish, type Phases } from "../compiler/ir/phases.ts";
import type { QuantizationReport } from "../compiler/options.ts";
import { COMPILER_OPTION_NAMES, checkCompilerOptions, QUANTIZATIONS } from "../compiler/options.ts";
import { checkOptions, describe, isPlainObject } from "./core/arguments.ts";
import { finishUnlessAborted } from "./execution/abortable.ts";
import { checkDebugOptions } from "./execution/debug-options.ts";
import type { AnyFunction } from "./transforms/functions.ts";
import { withSeedSpec } from "./transforms/model-seeds.ts";
import { traceVariants } from "./transforms/tracing.ts";

export interface CompileOptions extends ArtefactOptions {
  /** The name of the files, without their endings. The default is the name of the function. */
  readonly name?: string;
  /** Once this is aborted, `compile` rejects with the code `aborted`, and the signal's reason as its `cause`. */
  readonly signal?: AbortSignal;
}

interface Compilation {
  files: ArtefactFiles;
  /** What the option `quantize` did, if it was given. */
  quantization?: QuantizationReport;
}

/**
 * Compiles a function, traced on arguments like `args`, or a graph, into an artefact: a module that needs nothing else.
 * Its one method has the name of the function, or `main`.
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
  const { name, signal, ...settings } = checkOptions("compile", given, [
    ...COMPILER_OPTION_NAMES,
    "inline",
    "carry",
    "grow",
    "quantize",
    "name",
    "signal",
  ]);
  checkCompilerOptions("compile", settings);
  checkDebugOptions("compile", settings.debug);
  if (name !== undefined && (typeof name !== "string" || !/^[^\\/\0]+$/.test(name))) {
    fail("invalid-option", `The option name of compile must be the name of a file, but got ${describe(name)}.`);
  }
  const { carry = {}, grow = [] } = settings;
  if ([grow].flat().some((size) => typeof size !== "string")) {
    fail(
      "invalid-option",
      `The option grow of compile must be a named size, or an array of them, but got ${describe(grow)}.`,
    );
  }
  if (!isPlainObject(carry) || Object.values(carry).some((input) => typeof input !== "string")) {
    fail("invalid-option", 'The option carry of compile must name an input for each output, as in { state: "state" }.');
  }
  if (settings.quantize !== undefined && !QUANTIZATIONS.includes(settings.quantize)) {
    fail(
      "invalid-option",
      `The option quantize of compile must be "int4", "int8" or "float16", but got ${describe(settings.quantize)}.`,
    );
  }
  if (signal !== undefined && typeof signal?.aborted !== "boolean") {
    fail("invalid-option", `The option signal of compile must be an AbortSignal, but got ${describe(signal)}.`);
  }
  const reported: Omit<Compilation, "files"> = {};
  const onQuantized = (report: QuantizationReport): void => {
    reported.quantization = report;
  };
  function* phases(): Phases<ArtefactFiles> {
    const variants = isGraph ? undefined : traceVariants(source, withSeedSpec(source, (args ?? []) as unknown[]));
    const graph = variants?.usual ?? (source as Graph);
    yield;
    return yield* artefactPhases(name ?? graph.name.replace(/[^\p{L}\p{N}_$-]+/gu, "_"), [{ graph, variants }], {
      ...settings,
      onQuantized,
    });
  }
  try {
    const files = signal ? await finishUnlessAborted(phases(), signal, callSite()) : finish(phases());
    return { files, ...reported };
  } catch (error) {
    throw withCode(error);
  }
}
