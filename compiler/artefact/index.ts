import type { BuildStamps } from "../../runtime/artefact/assets.ts";
import { hashBytes } from "../../runtime/weights.ts";
import { inheritedOptions, withInheritedOptions } from "../inherited-options.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { type Phases, runPhases } from "../ir/phases.ts";
import type { Program } from "../kernels/kernel.ts";
import { stagesOf } from "../kernels/stages.ts";
import type { BuildOptions, CompilerOptions, Quantization } from "../options.ts";
import type { Variants } from "../tracing/variants.ts";
import { fileAsset, fitsBundle, inlineAsset, SCRIPT_URL, unbundledImport } from "./assets.ts";
import { resolveCarries } from "./carry.ts";
import { declarations } from "./declarations.ts";
import { growCaches } from "./growth.ts";
import { literal } from "./literal.ts";
import { RUNTIMES } from "./loaders.generated.ts";

import { growingProgram, programsOf } from "./methods.ts";
import { needsFullRuntime, PAYLOADS, type Payload } from "./payloads.ts";

// Builds an artefact: the files of a compiled model that runs without tracefuse.

export interface ArtefactOptions extends CompilerOptions {
  /** Puts the code and the weights in the `.js` file. */
  readonly inline?: boolean;
  /** The state of a prepared call: by the name of an output, or of a subtree of them, the input that it becomes. */
  readonly carry?: Readonly<Record<string, string>>;
  /** The named size along which carried state grows from run to run, and then any that grow with it, as a mask's does. */
  readonly grow?: string | readonly string[];
  /** Stores the large float32 weights of products and embeddings in 8 or 16 bits each. They stay so in memory. */
  readonly quantize?: Quantization;
}

/** What becomes one method of an artefact. */
export interface ModelFunction {
  readonly graph: Graph;
  /** Set if `graph` was traced, and so can be traced again for the sizes that it refuses. */
  readonly variants?: Variants;
  readonly doc?: string;
}

/** The contents of an artefact's files, by name. */
export type ArtefactFiles = Record<string, Uint8Array | string>;

// Weights of up to this size go in the .js file, where they cost less than a request of their own.
const INLINE_WEIGHT_BYTES = 4096;

function checkMethodNames(names: readonly string[], threaded: boolean): void {
  const taken = threaded && names.find((name) => name === "threads" || name === "close");
  if (taken) fail("invalid-model", `A model with threads has its own "${taken}". Rename the function.`);
  if (names.includes("then")) {
    fail("invalid-model", 'A function named "then" would make the model look like a promise. Rename it.');
  }
  const repeated = names.find((name, i) => names.indexOf(name) < i);
  if (repeated !== undefined) fail("invalid-model", `Two functions are named "${repeated}".`);
}

/**
 * The source of the `.js` file: the runtime, and then this model's manifest. Each of `assets` is the source of one
 * field.
 */
function moduleSource(runtime: string, manifest: object, assets: readonly string[], needsScriptUrl: boolean): string {
  return `// Compiled by tracefuse.
const runtime = ${runtime};${needsScriptUrl ? `\n${SCRIPT_URL}` : ""}
const artefact = {
  manifest: ${literal(JSON.parse(JSON.stringify(manifest)))},
  ${assets.join(",\n  ")},
  importer: (name) => ${unbundledImport("name")},
};
export const load = (options) => runtime.load(artefact, options);
export const loadSync = (options) => runtime.loadSync(artefact, options);
export const unload = runtime.unload;
`;
}

/** Compiles each of `functions`, whose graphs are `graphs`, to the programs of its variants. */
function* compileMethods(
  functions: readonly ModelFunction[],
  graphs: readonly Graph[],
  options: ArtefactOptions & Pick<BuildOptions, "onQuantized">,
): Phases<Program[][]> {
  const growingSizes = [options.grow ?? []].flat();
  const carries = resolveCarries(graphs, options.carry ?? {}, growingSizes[0]);
  const growing = growCaches(graphs, carries, growingSizes);
  const weightChannels = new Map();
  const methods: Program[][] = [];
  for (const [i, graph] of graphs.entries()) {
    const methodOptions = { ...withInheritedOptions(graph, options), weightChannels };
    if (growing[i]) methods.push([yield* growingProgram(growing[i], carries[i], methodOptions)]);
    else methods.push(yield* programsOf(functions[i], carries[i], methodOptions));
    yield;
  }
  return methods;
}

/** Decides which of the code and the weights get their own `files`, and returns the source that refers to both. */
function placeAssets(name: string, { kind, code, weights }: Payload, inline = false) {
  const files: ArtefactFiles = {};
  const place = (option: string, file: string, content: Uint8Array | string, isInline: boolean): string => {
    if (isInline) return `${option}: ${inlineAsset(file, content)}`;
    files[file] = content;
    return `${option}: ${fileAsset(file, content)}`;
  };
  const assets = [
    place(kind, `${name}.${kind}`, code, inline),
    place("weights", `${name}.weights.bin`, weights, inline || weights.length <= INLINE_WEIGHT_BYTES),
  ];
  return { files, assets };
}

/** Builds the files `name.js`, `name.d.ts` and so on, for a model with one method for each of `functions`. */
export function* artefactPhases(
  name: string,
  functions: readonly ModelFunction[],
  options: ArtefactOptions & Pick<BuildOptions, "onQuantized">,
): Phases<ArtefactFiles> {
  const { target = "wasm", inline, grow = [] } = options;
  if (target === "interpreter") {
    fail(
      "invalid-option",
      'The interpreter runs only inside tracefuse, so it has no artefact. Use "wasm" or "webgpu".',
    );
  }
  // A method whose cache grows has no variants, so it needs a graph that serves every value of its flags.
  const grows = [grow].flat().length > 0;
  const graphs = functions.map(({ graph, variants }) =>
    grows && variants?.flags.size ? variants.standalone() : graph,
  );
  const threads = target === "wasm" ? (options.threads ?? 1) : 1;
  const methodNames = graphs.map((graph) => graph.name);
  checkMethodNames(methodNames, threads > 1);

  const compiled = yield* compileMethods(functions, graphs, options);
  const programs = compiled.flat();
  const deterministic =
    options.deterministic || graphs.some((graph) => inheritedOptions(graph.operations)?.deterministic);
  const payload = yield* PAYLOADS[target](programs, { deterministic, threads });

  const { weights } = payload;
  const manifest: BuildStamps = { ...payload.manifest, weightBytes: weights.length, weightsStamp: hashBytes(weights) };
  const { files, assets } = placeAssets(name, payload, inline);
  const runtimes = RUNTIMES[threads > 1 ? "threads" : target];
  const runtime = payload.picksSchedules || programs.some(needsFullRuntime) ? runtimes.full : runtimes.basic;
  const source = moduleSource(runtime, manifest, assets, !Object.values(files).every(fitsBundle));
  const methods = compiled.map((variants, i) => ({
    variants: variants.map((program) => program.manifest),
    doc: functions[i].doc,
    isStaged: stagesOf(variants[0].steps).length > 0,
  }));
  return {
    [`${name}.js`]: target === "webgpu" ? `${source}export const tuneWebGpu = runtime.tuneWebGpu;\n` : source,
    [`${name}.d.ts`]: declarations(methods, target, threads > 1),
    ...files,
  };
}

export const buildArtefact = (...args: Parameters<typeof artefactPhases>): ArtefactFiles =>
  runPhases(artefactPhases(...args));
