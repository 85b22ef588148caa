import { TracefuseError } from "../runtime/errors.ts";

/** How a model is compiled: the flags of `tracefuse compile`, in camel case. Files are named from Vite's root. */
export interface ModelOptions {
  readonly target?: "wasm" | "webgpu";
  /** Puts the code and the weights in the module, so that `loadSync()` needs no argument. */
  readonly inline?: boolean;
  /** The exported functions to compile, or the signature of a SavedModel. The default is all. */
  readonly function?: string | readonly string[];
  /** The tensors of an imported graph to give as results. */
  readonly output?: string | readonly string[];
  /** Fixes named sizes, as in `{ batch: 1 }`. */
  readonly dim?: Readonly<Record<string, number>>;
  /** Declares inputs, as in `{ x: "float32[batch,784]" }`. */
  readonly spec?: Readonly<Record<string, string>>;
  /** Fixes parameters to files, as in `{ params: "trained.safetensors" }`. */
  readonly weights?: Readonly<Record<string, string>>;
  /** Fixes parameters to numbers, booleans, strings, lists or files. */
  readonly const?: Readonly<Record<string, number | boolean | string | readonly unknown[]>>;
  /** The state of a prepared call: by the name of an output, the input that it becomes. */
  readonly carry?: Readonly<Record<string, string>>;
  /** The named size along which that state grows, and any that grow with it. */
  readonly grow?: string | readonly string[];
  readonly quantize?: "int4" | "int8" | "float16";
  readonly threads?: number;
  /** In milliseconds. */
  readonly timeout?: number;
  readonly fastMath?: boolean;
  readonly removeChecks?: boolean;
  readonly deterministic?: boolean;
  readonly printOutputs?: boolean;
  readonly checkInputNumerics?: boolean;
  readonly checkOutputNumerics?: boolean;
  readonly findNaN?: boolean;
  readonly disableConstantFolding?: boolean;
}

/** The options of the plugin. Those of `ModelOptions` apply to every model. */
export interface PluginOptions extends ModelOptions {
  /** Further options for single models, by their path from Vite's root. */
  readonly models?: Readonly<Record<string, ModelOptions>>;
  /** The file that gets the types of the imports, or false. The default is `tracefuse-env.d.ts`, in `src` if there is one. */
  readonly dts?: string | false;
  /** Gives `tracefuse/ort` to whatever imports `onnxruntime-web`, as transformers.js does. */
  readonly ort?: boolean;
}

type Kind = "switch" | "value" | "list" | "record";

const KINDS: Record<keyof ModelOptions, Kind> = {
  target: "value",
  inline: "switch",
  function: "list",
  output: "list",
  dim: "record",
  spec: "record",
  weights: "record",
  const: "record",
  carry: "record",
  grow: "list",
  quantize: "value",
  threads: "value",
  timeout: "value",
  fastMath: "switch",
  removeChecks: "switch",
  deterministic: "switch",
  printOutputs: "switch",
  checkInputNumerics: "switch",
  checkOutputNumerics: "switch",
  findNaN: "switch",
  disableConstantFolding: "switch",
};

const NAMES = Object.keys(KINDS) as (keyof ModelOptions)[];

const flagOf = (name: string): string => name.replace(/NaN|[A-Z]/g, "-$&").toLowerCase();

function refuse(reason: string): never {
  throw new TracefuseError("invalid-option", reason);
}

const isRecord = (value: unknown): value is object => typeof value === "object" && !!value && !Array.isArray(value);

/** Checks the names and the forms. The values are left to the command line. */
export function checkOptions(options: ModelOptions): void {
  for (const [name, value] of Object.entries(options)) {
    const kind = Object.hasOwn(KINDS, name) && KINDS[name as keyof ModelOptions];
    if (!kind) refuse(`The tracefuse plugin has no option "${name}". A model's options are ${NAMES.join(", ")}.`);
    if (value === undefined) continue;
    if (kind === "switch" && typeof value !== "boolean") refuse(`The option ${name} must be true or false.`);
    if (kind === "record" && !isRecord(value)) refuse(`The option ${name} must be an object of values by name.`);
  }
}

/** Each of `layers` overrides those before it. The entries of a record do so one by one. */
export function mergeOptions(...layers: readonly ModelOptions[]): ModelOptions {
  const merged: Record<string, unknown> = {};
  for (const [name, value] of layers.flatMap((layer) => Object.entries(layer))) {
    if (value !== undefined) merged[name] = isRecord(value) ? { ...(merged[name] as object), ...value } : value;
  }
  return merged;
}

function splitAtEquals(text: string): [string, string | undefined] {
  const at = text.indexOf("=");
  return at < 0 ? [text, undefined] : [text.slice(0, at), text.slice(at + 1)];
}

/** The options in the query of an import, such as `tracefuse&target=webgpu&dim=batch=1`. */
export function optionsInQuery(query: string): ModelOptions {
  const options: Record<string, unknown> = {};
  // A plus is a plus here, as in 1e+3, and not a space.
  for (const [key, value] of new URLSearchParams(query.replaceAll("+", "%2B"))) {
    if (key === "tracefuse") continue;
    const name =
      NAMES.find((known) => key === known || key === flagOf(known)) ??
      refuse(`An import of a model has no option "${key}". The options are ${NAMES.map(flagOf).join(", ")}.`);
    const [entry, assigned] = splitAtEquals(value);
    const kind = KINDS[name];
    if (kind === "switch" && !["", "true", "false"].includes(value)) refuse(`Write ${key} alone, or ${key}=false.`);
    if (kind === "record" && assigned === undefined) refuse(`Write ${key}=NAME=VALUE, as in dim=batch=1.`);
    if (kind === "list") options[name] = [...((options[name] as string[]) ?? []), value];
    else if (kind === "record") options[name] = { ...(options[name] as object), [entry]: assigned };
    else options[name] = kind === "switch" ? value !== "false" : value;
  }
  return options;
}

/** The flags of `tracefuse compile` for `options`. */
export function flagsOf(options: ModelOptions): string[] {
  const text = (value: unknown): string => (typeof value === "object" ? JSON.stringify(value) : String(value));
  return NAMES.flatMap((name) => {
    const value = options[name];
    const flag = `--${flagOf(name)}`;
    if (value === undefined || value === false) return [];
    if (KINDS[name] === "switch") return [flag];
    if (KINDS[name] === "record") return Object.entries(value).map(([key, each]) => `${flag}=${key}=${text(each)}`);
    return [value].flat().map((each) => `${flag}=${text(each)}`);
  });
}
