import { ARRAY_TYPES } from "../../runtime/arrays.ts";
import type { FunctionManifest, InputSlot, Structure, TensorSlot } from "../../runtime/manifest.ts";
import { SEED_INPUT, seedSlot } from "../../runtime/seed.ts";
import { namedSizesIn } from "../../runtime/sizes.ts";
import type { CompiledTarget } from "../options.ts";

// The .d.ts file. It needs neither the DOM's types nor Node's.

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

/** A GPU answers later. */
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
/** `optional` names a field that may be left out. */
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
  return `Input<${data}>${slot.shape.length > 0 ? "" : slot.dtype === "bool" ? " | boolean" : " | number"}`;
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

export interface Method {
  /** The first serves the usual sizes. The others may differ from it in the shapes of their results. */
  readonly variants: readonly FunctionManifest[];
  readonly doc: string | undefined;
  /** Whether its usual variant has sizes that depend on data. */
  readonly isStaged: boolean;
}

function method({ variants, doc, isStaged }: Method, target: CompiledTarget): string {
  const { name, signature, outputs, growth } = variants[0];
  // The runtime supplies the length of a cache that grows, and the input that names it.
  const inputs = growth ? variants[0].inputs.slice(0, -1) : variants[0].inputs;
  const symbols = namedSizesIn(variants[0]).filter((symbol) => symbol !== growth?.sizes[0]);
  symbols.push(...(variants[0].flags ?? []).map((i) => inputs[i].name));
  const resultType = (leaf: number): string =>
    [...new Set(variants.map((own) => outputType(own.outputs[leaf])))].join(" | ");
  const slots = new Map(inputs.map((slot) => [slot.leaf, slot]));
  const shapes = [...slots.values()].flatMap((slot) =>
    slot.number
      ? []
      : `- ${slot.name}: ${slot.dtype}[${slot.shape.map((size) => (typeof size === "object" ? "?" : size)).join(", ")}]`,
  );
  const carried = outputs.flatMap(({ name: output, carriesTo }) =>
    carriesTo === undefined ? [] : `- a prepared call carries ${output} into ${inputs[carriesTo].name}`,
  );
  const staged = isStaged ? ["- it has sizes that depend on data, so it cannot be prepared"] : [];
  const about = [...(doc ? [doc, ""] : []), ...shapes, ...carried, ...staged];
  const parameters = (growth ? [] : signature.parameters).map(({ name: own, structure }, i) => {
    const optional = i === 0 && seedSlot(variants[0]) ? SEED_INPUT : undefined;
    const type =
      structure === null ? "unknown" : nested(structure, (leaf) => inputType(slots.get(leaf) as InputSlot), optional);
    return `${isIdentifier(own) ? own : `arg${i}`}: ${type}`;
  });
  const views = [
    record([...slots.values()].map((slot) => [slot.name, slot.number ? "Float64Array" : arrayOf(slot)])),
    record(outputs.map((slot) => [slot.name, arrayOf(slot)])),
  ];
  const sizes = `sizes${symbols.length > 0 ? "" : "?"}: ${record(symbols.map((symbol) => [symbol, "number"]))}`;
  const call = `\n    (${parameters.join(", ")}): ${resultOn(target, nested(signature.result, resultType))};`;
  const prepare = `\n    prepare(${sizes}, options?: PrepareOptions): Prepared<${views.join(", ")}>;`;
  return `${about.length > 0 ? comment(about, "  ") : ""}  ${key(name)}: {${growth ? "" : call}${isStaged ? "" : prepare}
  };
`;
}

const THREADS = `  /** How many threads a call uses. It is 1 without shared memory, after \`loadSync\`, and after \`close\`. */
  readonly threads: number;
`;

const CLOSE = `  /** Frees the model's memory, threads and GPU buffers. Its methods and prepared calls then throw. */
  close(): void;
`;

export function declarations(methods: readonly Method[], target: CompiledTarget, threaded: boolean): string {
  const members = methods.map((each) => method(each, target));
  if (threaded) members.push(THREADS);
  if (methods.every(({ variants }) => variants[0].name !== "close")) members.push(CLOSE);
  return `export interface Model {\n${members.join("\n")}}\n\n${prelude(
    target,
    methods.some(({ variants }) => variants[0].growth),
  )}`;
}
