import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import { type ErrorCode, TracefuseError } from "../errors.ts";
import type { FunctionManifest, InputSlot, Structure } from "../manifest.ts";
import { checkedNumber } from "../numbers.ts";
import { freshSeed, SEED_INPUT, seedSlot } from "../seed.ts";
import { formatSizes, namedSizesIn, SizeBindings, type Sizes, shapeOf } from "../sizes.ts";

// Checks the arguments of an artefact's method against its manifest, and works out the named sizes from them.

const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

function describe(value: unknown): string {
  if (Array.isArray(value)) return `an array of ${value.length}`;
  if (Object(value) !== value) return typeof value === "string" ? "a string" : String(value);
  return kindOf(value) === "Object"
    ? `an object with the keys {${Object.keys(value as object)}}`
    : `a ${kindOf(value)}`;
}

type Reject = (code: ErrorCode, name: string, wanted: string, got: string) => never;

function collect(structure: Structure, value: unknown, name: string, leaves: unknown[], reject: Reject): void {
  if (typeof structure === "number") leaves[structure] = value;
  if (typeof structure === "number" || structure === null) return;
  const keys = Object.keys(structure);
  const fits = Array.isArray(structure)
    ? Array.isArray(value) && value.length === keys.length
    : Object(value) === value && keys.every((key) => key in (value as object));
  if (!fits) reject("tree-mismatch", name, describe(structure), describe(value));
  for (const [key, child] of Object.entries(structure)) {
    collect(child, (value as Record<string, unknown>)[key], `${name}.${key}`, leaves, reject);
  }
}

interface Given {
  readonly slot: InputSlot;
  readonly data: TypedArray;
  readonly shape?: readonly number[];
}

function readInput(slot: InputSlot, leaf: unknown, reject: Reject): Given {
  const { name, dtype } = slot;
  const Type = ARRAY_TYPES[dtype];
  if (slot.shape.length === 0 && (typeof leaf === "number" || (dtype === "bool" && typeof leaf === "boolean"))) {
    return { slot, data: Type.of(checkedNumber(slot, +leaf)) };
  }
  const bare = ArrayBuffer.isView(leaf) || Object(leaf) !== leaf || !("data" in (leaf as object));
  const given = (bare ? { data: leaf } : leaf) as Omit<Given, "slot"> & { dtype?: string };
  if (kindOf(given.data).replace("Clamped", "") !== Type.name || (given.dtype ?? dtype) !== dtype) {
    const wanted = slot.number ? "a number" : `${dtype}: a ${Type.name}, or { data, shape } with one`;
    const got = describe(given.data) + (bare ? "" : " as its data");
    reject("dtype-mismatch", name, wanted, given.dtype !== dtype && given.dtype ? given.dtype : got);
  }
  const { data, shape } = given;
  if (shape !== undefined && !(Array.isArray(shape) && shape.every((size) => Number.isInteger(size) && size >= 0))) {
    reject(
      "shape-mismatch",
      `${name}.shape`,
      "an array of sizes",
      Array.isArray(shape) ? `[${shape}]` : describe(shape),
    );
  }
  return { slot, data, shape };
}

/** Settles the one named size of a bare array that is still open, if its length says what that is. */
function settleByLength({ slot, data }: Given, sizes: Map<string, number>): void {
  const open = slot.shape.filter((size) => typeof size === "string" && !sizes.has(size)) as string[];
  if (new Set(open).size !== 1) return;
  const known = storedLength(slot.dtype, shapeOf(slot, new Map([...sizes, [open[0], 1]])));
  const size = Math.round((data.length / known) ** (1 / open.length));
  if (size ** open.length * known === data.length) sizes.set(open[0], size);
}

/** The data for each input of `manifest`, and the named sizes. */
export function bindArguments(
  manifest: FunctionManifest,
  args: readonly unknown[],
): { inputs: TypedArray[]; sizes: Sizes } {
  const reject: Reject = (code, name, wanted, got) => {
    throw new TracefuseError(code, `${manifest.name}: ${name} should be ${wanted}, but got ${got}.`);
  };
  const { parameters } = manifest.signature;
  if (args.length > parameters.length) {
    reject(
      "invalid-argument",
      "the arguments",
      `(${parameters.map(({ name }) => name).join(", ")})`,
      `${args.length} of them`,
    );
  }
  // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
  OPTIONAL: if (seedSlot(manifest)) args = [{ [SEED_INPUT]: freshSeed(), ...(args[0] as object) }, ...args.slice(1)];
  const leaves: unknown[] = [];
  for (const [i, { name, structure }] of parameters.entries()) collect(structure, args[i], name, leaves, reject);
  const inputs = manifest.inputs.map((slot) => readInput(slot, leaves[slot.leaf], reject));

  const bindings = new SizeBindings();
  const { sizes } = bindings;
  for (const { slot, shape } of inputs) if (shape) bindings.bind(slot.name, slot.shape, shape);
  // One array may settle a size that another needs.
  for (let before = -1; before < sizes.size && sizes.size < manifest.symbols.length; ) {
    before = sizes.size;
    for (const input of inputs) if (!input.shape) settleByLength(input, sizes);
  }

  for (const { slot, data, shape } of inputs) {
    const wanted = shapeOf(slot, sizes);
    const sameShape = !shape || (shape.length === wanted.length && wanted.every((size, axis) => size === shape[axis]));
    if (sameShape && storedLength(slot.dtype, wanted) === data.length) continue;
    const declared = slot.shape.map((size, axis) => (typeof size === "object" ? wanted[axis] : size));
    const settled = new Map([...sizes].filter(([symbol]) => declared.includes(symbol)));
    const unsettled =
      !shape && wanted.some(Number.isNaN) ? ", which do not settle its sizes (pass { data, shape })" : "";
    reject(
      "shape-mismatch",
      slot.name,
      `${slot.dtype}[${declared.join(", ")}]${settled.size > 0 ? ` with ${formatSizes(settled)}` : ""}`,
      `${shape ? `the shape [${shape.join(", ")}] with ` : ""}${data.length} values${unsettled}`,
    );
  }
  // biome-ignore lint/correctness/noUnusedLabels: scripts/build.js drops it from artefacts that do not need it.
  OPTIONAL: for (const i of manifest.flags ?? []) sizes.set(inputs[i].slot.name, inputs[i].data[0] ? 1 : 0);
  return { inputs: inputs.map(({ data }) => data), sizes };
}

/** The sizes given to `prepare`. */
export function bindSizes(manifest: FunctionManifest, given: Readonly<Record<string, number>> = {}): Sizes {
  const { name } = manifest;
  const symbols = namedSizesIn(manifest);
  // biome-ignore lint/correctness/noUnusedLabels: scripts/build.js drops it from artefacts that do not need it.
  OPTIONAL: for (const i of manifest.flags ?? []) symbols.push(manifest.inputs[i].name);
  const sizes = new Map(Object.entries(given ?? {}));
  const isSize = (size: number | undefined): boolean => Number.isInteger(size) && (size as number) >= 0;
  if (sizes.size !== symbols.length || !symbols.every((symbol) => isSize(sizes.get(symbol)))) {
    const wanted = symbols.length > 0 ? `a whole number for each of {${symbols.join(", ")}}` : "no sizes";
    throw new TracefuseError("invalid-argument", `${name}.prepare takes ${wanted}, but got {${formatSizes(sizes)}}.`);
  }
  return sizes;
}
