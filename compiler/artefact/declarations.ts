import { ARRAY_TYPES } from "../../runtime/arrays.ts";
import type { FunctionManifest, InputSlot, Structure, TensorSlot } from "../../runtime/manifest.ts";
import { SEED_INPUT, seedSlot } from "../../runtime/seed.ts";
import { namedSizesIn } from "../../runtime/sizes.ts";
import type { CompiledTarget } from "../options.ts";

// Writes the .d.ts file of an artefact. It depends on neither the DOM's types nor Node's.

const LOAD_OPTIONS: Record<CompiledTarget, string> = {
  wasm: `  /** The bytes of the .wasm file, or a \`WebAssembly.Module\`. \`load\` also takes a URL. */
  wasm?: Bytes | object | string;`,
  webgpu: `  /** A \`GPUDevice\`. \`load\` asks \`navigator.gpu\` for one if there is none. */
  device?: object;
  /** The text or the bytes of the .wgsl file. \`load\` also takes a URL. */
  wgsl?: Bytes | { href: string } | string;`,
};

const READ_STATE = `
  /** Brings the carried state from the GPU into its views. They can be read and written until the next run uploads them. */
  readState(): Promise<void>;`;

const TUNE = `
/** Resolves when the heavy kernels that have been called so far use the schedules that are fastest on this GPU. */
export function tuneWebGpu(): Promise<void>;
`;

const GROWING_STATE = `{
  /** How many entries the cache holds. Lower it to forget the last ones. */
  length: number;
}`;

/** Calls on WebGPU are asynchronous. */
const resultOn = (target: CompiledTarget, type: string): string => (target === "webgpu" ? `Promise<${type}>` : type);

const prelude = (
  target: CompiledTarget,
  grows: boolean,
): string => `/** A tensor for a method: its data and shape, or the bare data if its length settles every size. */
export type Input<Data> = Data | { readonly data: Data; readonly shape: readonly number[] };

export interface Output<DType, Shape, Data> {
  dtype: DType;
  shape: Shape;
  data: Data;
}

/** The carried state of a prepared call. Pass it to \`prepare\` of the same model, and both calls use the same tensors. */
export type State = ${grows ? GROWING_STATE : "object"};

export interface PrepareOptions {
  /** State to share, in place of new state. Inputs are matched by name. */
  state?: State;
}

/** A call with memory of its own. Write into \`inputs\`, call \`run\`, and read \`outputs\`: the views stay valid. */
export interface Prepared<Inputs, Outputs> {
  readonly inputs: Readonly<Inputs>;
  readonly outputs: Readonly<Outputs>;
  readonly state: State;
  /** Runs once. A carried output becomes the input of the next run. */
  run(): ${resultOn(target, "void")};
  /** Zeroes the carried state. */
  reset(): void;${target === "webgpu" ? READ_STATE : ""}
  /** Gives the call's memory back to the model. Its state lives on while another call shares it. */
  close(): void;
}

export type Bytes = ArrayBufferLike | ArrayBufferView;

export interface LoadOptions {
${LOAD_OPTIONS[target]}
  /** The bytes of the .weights.bin file, if there is one. \`load\` also takes a URL. */
  weights?: Bytes | { href: string } | string;
}

/** Loads the model. Whatever is not supplied is read from beside this module. */
export function load(options?: LoadOptions): Promise<Model>;

/** Loads the model without \`fetch\`, \`URL\` or a timer. Whatever is not inline must be supplied. */
export function loadSync(options?: LoadOptions): Model;

/** Closes the model, even if one of its functions is named \`close\`. */
export function unload(model: Model): void;
${target === "webgpu" ? TUNE : ""}`;

const RESERVED =
  /^(?:break|case|catch|class|const|continue|debugger|default|delete|do|else|enum|export|extends|false|finally|for|function|if|import|in|instanceof|new|null|return|super|switch|this|throw|true|try|typeof|var|void|while|with)$/;

const isIdentifier = (name: string): boolean => /^[A-Za-z_$][\w$]*$/.test(name) && !RESERVED.test(name);
const key = (name: string): string => (isIdentifier(name) ? name : JSON.stringify(name));
/** The object type with these `fields`. `optional` names one that may be left out. */
const record = (fields: readonly (readonly [string, string])[], optional?: string): string =>
  fields.length > 0
    ? `{ ${fields.map(([name, type]) => `${key(name)}${name === optional ? "?" : ""}: ${type}`).join("; ")} }`
    : "Record<string, never>";

function nested(structure: Structure, leaf: (position: number) => string, optional?: string): string {
  if (structure === null || typeof structure === "number") return structure === null ? "null" : leaf(structure);
  if (Array.isArray(structure)) return `[${structure.map((child) => nested(child, leaf)).join(", ")}]`;
  return record(
    Object.entries(structure).map(([name, child]) => [name, nested(child, leaf)]),
    optional,
  );
}

const arrayOf = ({ dtype }: TensorSlot): string => ARRAY_TYPES[dtype].name;

function inputType(slot: InputSlot): string {
  if (slot.number) return "number";
  const data = slot.dtype === "uint8" ? "Uint8Array | Uint8ClampedArray" : arrayOf(slot);
  if (slot.shape.length > 0) return `Input<${data}>`;
  return `Input<${data}> | ${slot.dtype === "bool" ? "boolean" : "number"}`;
}

function outputType(slot: TensorSlot): string {
  const shape = slot.shape.map((size) => (typeof size === "number" ? size : "number"));
  return `Output<"${slot.dtype}", [${shape.join(", ")}], ${arrayOf(slot)}>`;
}

function comment(lines: readonly string[], indent: string): string {
  const body = lines
    .flatMap((line) => line.split(/\r\n?|[\n\u2028\u2029]/))
    .map((line) => `${indent} * ${line}`.trimEnd());
  return `${indent}/**\n${body.join("\n").replaceAll("*/", "*\\/")}\n${indent} */\n`;
}

export interface DeclaredMethod {
  /** The first serves the usual sizes. The others may differ from it in the shapes of their results. */
  readonly variants: readonly FunctionManifest[];
  readonly doc: string | undefined;
  /** Whether its usual variant has sizes that depend on data. */
  readonly isStaged: boolean;
}

/** The inputs that the caller supplies, by leaf. The runtime supplies the one that passes the length of a growing cache. */
function slotsByLeaf({ inputs, growth }: FunctionManifest): Map<number, InputSlot> {
  return new Map((growth ? inputs.slice(0, -1) : inputs).map((slot) => [slot.leaf, slot]));
}

/** The lines of a method's doc comment: the function's own, and then its shapes and state. */
function docLines({ variants: [fn], doc, isStaged }: DeclaredMethod): string[] {
  const lines = doc ? [doc, ""] : [];
  for (const { name, dtype, shape, number } of slotsByLeaf(fn).values()) {
    const sizes = shape.map((size) => (typeof size === "object" ? "?" : size));
    if (!number) lines.push(`- ${name}: ${dtype}[${sizes.join(", ")}]`);
  }
  for (const { name, carriesTo } of fn.outputs) {
    if (carriesTo !== undefined) lines.push(`- a prepared call carries ${name} into ${fn.inputs[carriesTo].name}`);
  }
  if (isStaged) lines.push("- it has sizes that depend on data, so it cannot be prepared");
  return lines;
}

function callSignature(variants: readonly FunctionManifest[], target: CompiledTarget): string {
  const [fn] = variants;
  const slots = slotsByLeaf(fn);
  const leafType = (leaf: number): string => inputType(slots.get(leaf) as InputSlot);
  const parameters = fn.signature.parameters.map(({ name, structure }, i) => {
    const optional = i === 0 && seedSlot(fn) ? SEED_INPUT : undefined;
    const type = structure === null ? "unknown" : nested(structure, leafType, optional);
    return `${isIdentifier(name) ? name : `arg${i}`}: ${type}`;
  });
  const resultType = (leaf: number): string =>
    [...new Set(variants.map(({ outputs }) => outputType(outputs[leaf])))].join(" | ");
  return `(${parameters.join(", ")}): ${resultOn(target, nested(fn.signature.result, resultType))};`;
}

function prepareSignature(fn: FunctionManifest): string {
  const symbols = namedSizesIn(fn).filter((symbol) => symbol !== fn.growth?.sizes[0]);
  symbols.push(...(fn.flags ?? []).map((i) => fn.inputs[i].name));
  const sizes = `sizes${symbols.length > 0 ? "" : "?"}: ${record(symbols.map((symbol) => [symbol, "number"]))}`;
  const slots = [...slotsByLeaf(fn).values()];
  const inputs = record(slots.map((slot) => [slot.name, slot.number ? "Float64Array" : arrayOf(slot)]));
  const outputs = record(fn.outputs.map((slot) => [slot.name, arrayOf(slot)]));
  return `prepare(${sizes}, options?: PrepareOptions): Prepared<${inputs}, ${outputs}>;`;
}

function methodDeclaration(method: DeclaredMethod, target: CompiledTarget): string {
  const [fn] = method.variants;
  const lines = [`  ${key(fn.name)}: {`];
  if (!fn.growth) lines.push(`    ${callSignature(method.variants, target)}`);
  if (!method.isStaged) lines.push(`    ${prepareSignature(fn)}`);
  lines.push("  };\n");
  const doc = docLines(method);
  return (doc.length > 0 ? comment(doc, "  ") : "") + lines.join("\n");
}

const THREADS = `  /** How many threads a call uses. It is 1 without shared memory, after \`loadSync\`, and after \`close\`. */
  readonly threads: number;
`;

const CLOSE = `  /** Frees the model's memory, threads and GPU buffers. Its methods and prepared calls then throw. */
  close(): void;
`;

export function declarations(methods: readonly DeclaredMethod[], target: CompiledTarget, threaded: boolean): string {
  const members = methods.map((method) => methodDeclaration(method, target));
  if (threaded) members.push(THREADS);
  if (methods.every(({ variants }) => variants[0].name !== "close")) members.push(CLOSE);
  const grows = methods.some(({ variants }) => variants[0].growth);
  return `export interface Model {\n${members.join("\n")}}\n\n${prelude(target, grows)}`;
}
