import type { Stamps } from "../../runtime/artefact/assets.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { seedSlot } from "../../runtime/seed.ts";
import { ALIGNMENT } from "../../runtime/wasm/memory.ts";
import { hashBytes } from "../../runtime/weights.ts";
import { WasmBuild } from "../codegen-wasm/module.ts";
import { embedRelaxedTiles } from "../codegen-wasm/relaxed-simd.ts";
import { WgslBuild } from "../codegen-wgsl/module.ts";
import { isHeavy } from "../codegen-wgsl/shortlists.ts";
import { inheritedOptions, withInheritedOptions } from "../inherited-options.ts";
import { refuseDataSizes } from "../ir/data-sizes.ts";
import type { Graph } from "../ir/graph.ts";
import { fail } from "../ir/location.ts";
import { finish, type Phases } from "../ir/phases.ts";
import { sameType } from "../ir/types.ts";
import type { Program } from "../kernels/kernel.ts";
import { inputsOf, portable } from "../kernels/manifest.ts";
import { stagesOf } from "../kernels/stages.ts";
import type { BuildOptions, CompiledTarget, CompilerOptions, Quantization } from "../options.ts";
import { programPhases } from "../pipeline.ts";
import type { Variants } from "../tracing/variants.ts";
import { fileAsset, fitsBundle, inlineAsset, SCRIPT_URL, unseenImport } from "./assets.ts";
import { type Carries, resolveCarries } from "./carry.ts";
import { declarations } from "./declarations.ts";
import { servingFlags } from "./flags.ts";
import { type GrowingFunction, growCaches } from "./growth.ts";
import { literal } from "./literal.ts";
import { RUNTIMES } from "./loaders.generated.ts";
import { weightImage } from "./weights-file.ts";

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

/** What a target puts into an artefact. */
interface Payload {
  /** The ending of the code's file, and its name among the options of `load`. */
  readonly kind: string;
  readonly code: Uint8Array | string;
  readonly weights: Uint8Array;
  readonly manifest: Pick<Stamps, "moduleStamp">;
  /** Whether the runtime is to pick among schedules, which only the full one can. */
  readonly picksSchedules?: boolean;
}

const stampOf = (code: Uint8Array): string => `build ${(hashBytes(code) >>> 0).toString(16)}`;

const PAYLOADS: Record<CompiledTarget, (programs: readonly Program[], options: CompilerOptions) => Phases<Payload>> = {
  *wasm(programs, { deterministic, threads = 1 }) {
    const build = new WasmBuild(programs, { replaceableTiles: !deterministic });
    try {
      yield* build.emit(programs);
      const { module, table, functions } = build;
      const { file: weights, bytes: staticBytes } = weightImage(table.weights, ALIGNMENT, true);
      yield* module.shrinkPhases();
      const manifest = { functions: functions.map(portable), staticBytes, moduleStamp: stampOf(module.binary()) };
      module.export("setup", manifest.moduleStamp);
      yield* embedRelaxedTiles(module);
      const picksSchedules = functions.some(({ tileFamilies }) => tileFamilies);
      return { kind: "wasm", code: module.binary(), weights, manifest: { ...manifest, threads }, picksSchedules };
    } finally {
      build.module.dispose();
    }
  },
  *webgpu(programs, { deterministic }) {
    // Choosing takes the full runtime, which a model of light kernels is better without.
    const chooses = programs.some((program) => program.kernels.some(isHeavy) || needsFullRuntime(program));
    const choosing = deterministic ? "by-size" : "compact";
    const { code, table, functions, constants } = new WgslBuild(programs, chooses ? choosing : "fixed");
    const { file: weights, offsets } = weightImage(table.weights, 8, false);
    yield;
    const moduleStamp = stampOf(new TextEncoder().encode(code));
    const manifest = { functions: functions.map(portable), constants, offsets, moduleStamp };
    const picksSchedules = functions.some(({ choices }) => choices);
    return { kind: "wgsl", code: `${code}\n// ${moduleStamp}\n`, weights, manifest, picksSchedules };
  },
};

function checkMethodNames(names: readonly string[], threaded: boolean): void {
  const taken = threaded && names.find((name) => name === "threads" || name === "close");
  if (taken) fail("invalid-model", `A model with threads has its own "${taken}". Rename the function.`);
  if (names.includes("then")) {
    fail("invalid-model", 'A function named "then" would make the model look like a promise. Rename it.');
  }
  const repeated = names.find((name, i) => names.indexOf(name) < i);
  if (repeated !== undefined) fail("invalid-model", `Two functions are named "${repeated}".`);
}

/** The program for `graph`, whose manifest says what it carries. */
function* statefulProgram(graph: Graph, carries: Carries, options: CompilerOptions): Phases<Program> {
  if (carries.size > 0)
    refuseDataSizes(graph, "A prepared call has fixed buffers, so this function cannot carry state.");
  const program = yield* programPhases(graph, {
    ...options,
    rawInputs: true,
    awaitsResults: true,
    compactWeights: true,
    // A run that fails leaves the state as it was. A timeout stops it midway, before it could undo an update in place.
    donated: options.timeout ? undefined : carries,
    rollsBack: true,
  });
  const { manifest } = program;
  const outputs = [...manifest.outputs];
  for (const [parameter, result] of carries) {
    outputs[result] = { ...outputs[result], carriesTo: manifest.inputs.findIndex(({ leaf }) => leaf === parameter) };
  }
  return { ...program, manifest: { ...manifest, outputs } };
}

/** The one program of a method whose cache grows. It has no variants, since a prepared call cannot change its function. */
function* growingProgram(
  { graph, growth, declared }: GrowingFunction,
  carries: Carries,
  options: CompilerOptions,
): Phases<Program> {
  const program = yield* statefulProgram(graph, carries, options);
  const { manifest } = program;
  const inputs = manifest.inputs.map((slot) =>
    carries.has(slot.leaf) ? { ...slot, dtype: declared.parameters[slot.leaf].type.dtype } : slot,
  );
  const outputs = manifest.outputs.map((slot, i) => ({ ...slot, dtype: declared.results[i].type.dtype }));
  return { ...program, manifest: { ...manifest, inputs, outputs, growth } };
}

/** Whether a method that was declared for `usual` can run `other` too: it takes the same inputs, and keeps its state. */
function isInterchangeable(usual: Graph, other: Graph, carries: Carries): boolean {
  const slotsOf = (graph: Graph): string => JSON.stringify([graph.signature, inputsOf(graph).map(({ slot }) => slot)]);
  const keepsType = ([parameter, result]: [number, number]): boolean =>
    sameType(other.parameters[parameter].type, other.results[result].type);
  return slotsOf(usual) === slotsOf(other) && [...carries].every(keepsType);
}

/** The programs of one method for one value of each flag. Sizes whose variant cannot be compiled stay refused. */
function* sizeVariants(
  { graph, variants }: ModelFunction,
  carries: Carries,
  options: CompilerOptions & Pick<BuildOptions, "onQuantized">,
): Phases<Program[]> {
  const programs = [yield* statefulProgram(graph, carries, options)];
  for (const other of variants?.others() ?? []) {
    yield;
    if (!isInterchangeable(graph, other, carries)) continue;
    try {
      programs.push(yield* statefulProgram(other, carries, { ...options, onQuantized: undefined } as CompilerOptions));
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
    }
  }
  return programs;
}

/** The programs of one method. Unlike an unusual size, each value of a flag must compile. */
function* programsOf(
  method: ModelFunction,
  carries: Carries,
  options: CompilerOptions & Pick<BuildOptions, "onQuantized">,
): Phases<Program[]> {
  const first = yield* sizeVariants(method, carries, options);
  const all = method.variants?.forAllFlags() ?? [];
  if (all.length < 2) return first;
  const flags = [...new Set(all.flatMap((variants) => [...variants.flags.keys()]))];
  const programs = first.map((program) => servingFlags(program, all[0].flags, flags));
  for (const variants of all.slice(1)) {
    const { usual: graph } = variants;
    if (!isInterchangeable(method.graph, graph, carries)) {
      const names = flags.map((position) => graph.parameters[position].name).join(" and ");
      fail("unsupported", `The state of ${graph.name} changes its shape with ${names}. Fix that input, with --const.`);
    }
    const own = yield* sizeVariants({ graph, variants }, carries, { ...options, onQuantized: undefined });
    programs.push(...own.map((program) => servingFlags(program, variants.flags, flags)));
  }
  return programs;
}

/** Whether `program` needs any of the runtime's statements that are labelled `OPTIONAL`. */
function needsFullRuntime({ manifest, steps }: Program): boolean {
  const { flags, log, growth, timeLimit } = manifest;
  return Boolean(flags || log || growth || timeLimit || seedSlot(manifest)) || stagesOf(steps).length > 0;
}

/** The `.js` file: the runtime, and then what tells it of this model. `assets` are fields of source. */
function moduleSource(runtime: string, manifest: object, assets: readonly string[], needsScriptUrl: boolean): string {
  return `// Compiled by tracefuse.
const runtime = ${runtime};${needsScriptUrl ? `\n${SCRIPT_URL}` : ""}
const artefact = {
  manifest: ${literal(JSON.parse(JSON.stringify(manifest)))},
  ${assets.join(",\n  ")},
  importer: (name) => ${unseenImport("name")},
};
export const load = (options) => runtime.load(artefact, options);
export const loadSync = (options) => runtime.loadSync(artefact, options);
export const unload = runtime.unload;
`;
}

/** The files `name.js`, `name.d.ts` and so on, for a model with one method for each of `functions`. */
export function* artefactPhases(
  name: string,
  functions: readonly ModelFunction[],
  options: ArtefactOptions & Pick<BuildOptions, "onQuantized">,
): Phases<ArtefactFiles> {
  const { target = "wasm", inline, carry = {}, grow = [] } = options;
  if (target === "interpreter") {
    fail(
      "invalid-option",
      'The interpreter runs only inside tracefuse, so it has no artefact. Use "wasm" or "webgpu".',
    );
  }
  // A method whose cache grows has no variants.
  const grows = [grow].flat().length > 0;
  const graphs = functions.map(({ graph, variants }) =>
    grows && variants?.flags.size ? variants.standalone() : graph,
  );
  const threads = target === "wasm" ? (options.threads ?? 1) : 1;
  checkMethodNames(
    graphs.map((graph) => graph.name),
    threads > 1,
  );
  const compiled: Program[][] = [];
  const growing = [grow].flat();
  const carries = resolveCarries(graphs, carry, growing[0]);
  const grown = growCaches(graphs, carries, growing);
  const weightChannels = new Map();
  for (const [i, graph] of graphs.entries()) {
    const own = { ...withInheritedOptions(graph, options), weightChannels };
    compiled.push(
      grown[i] ? [yield* growingProgram(grown[i], carries[i], own)] : yield* programsOf(functions[i], carries[i], own),
    );
    yield;
  }
  const programs = compiled.flat();
  const deterministic =
    options.deterministic || graphs.some((graph) => inheritedOptions(graph.operations)?.deterministic);
  const { kind, code, weights, manifest, picksSchedules } = yield* PAYLOADS[target](programs, {
    deterministic,
    threads,
  });
  const stamps: Stamps = {
    ...manifest,
    weightBytes: weights.length,
    weightsStamp: hashBytes(weights),
  };

  const files: ArtefactFiles = {};
  const asset = (option: string, file: string, content: Uint8Array | string, inside: boolean | undefined): string => {
    if (!inside) files[file] = content;
    return `${option}: ${(inside ? inlineAsset : fileAsset)(file, content)}`;
  };
  const inlineWeights = inline || weights.length <= INLINE_WEIGHT_BYTES;
  const assets = [
    asset(kind, `${name}.${kind}`, code, inline),
    asset("weights", `${name}.weights.bin`, weights, inlineWeights),
  ];
  const runtime =
    RUNTIMES[threads > 1 ? "threads" : target][picksSchedules || programs.some(needsFullRuntime) ? "full" : "basic"];
  const source = moduleSource(runtime, stamps, assets, !Object.values(files).every(fitsBundle));
  const methods = compiled.map((own, i) => ({
    variants: own.map(({ manifest }) => manifest),
    doc: functions[i].doc,
    isStaged: stagesOf(own[0].steps).length > 0,
  }));
  return {
    [`${name}.js`]: target === "webgpu" ? `${source}export const tuneWebGpu = runtime.tuneWebGpu;\n` : source,
    [`${name}.d.ts`]: declarations(methods, target, threads > 1),
    ...files,
  };
}

export const buildArtefact = (...args: Parameters<typeof artefactPhases>): ArtefactFiles =>
  finish(artefactPhases(...args));
