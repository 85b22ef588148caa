import { ARRAY_TYPES, storedLength, type TypedArray } from "../arrays.ts";
import { type ErrorCode, TracefuseError } from "../errors.ts";
import type { FunctionManifest, InputSlot, Structure } from "../manifest.ts";
import { checkedNumber } from "../numbers.ts";
import { freshSeed, SEED_INPUT, seedSlot } from "../seed.ts";
import { formatSizes, namedSizesIn, SizeBindings, type Sizes, shapeOf } from "../sizes.ts";

// Checks the arguments of an artefact's method against its manifest, and infers the named sizes from them.
// scripts/build.js drops the statements labelled OPTIONAL from artefacts that do not need them.

const kindOf = (value: unknown): string => Object.prototype.toString.call(value).slice(8, -1);

function describe(value: unknown): string {
  if (Array.isArray(value)) return `an array of ${value.length}`;
  if (Object(value) !== value) return typeof value === "string" ? "a string" : String(value);
  return kindOf(value) === "Object"
    ? `an object with the keys {${Object.keys(value as object)}}`
    : `a ${kindOf(value)}`;
}

type Reject = (code: ErrorCode, name: string, expected: string, got: string) => never;

/** Flattens the argument `value` into `leaves`, and checks that it is nested like `structure`. */
function collectLeaves(structure: Structure, value: unknown, name: string, leaves: unknown[], reject: Reject): void {
  if (typeof structure === "number") leaves[structure] = value;
  if (typeof structure === "number" || structure === null) return;
  const keys = Object.keys(structure);
  const fits = Array.isArray(structure)
    ? Array.isArray(value) && value.length === keys.length
    : Object(value) === value && keys.every((key) => key in (value as object));
  if (!fits) reject("tree-mismatch", name, describe(structure), describe(value));
  for (const [key, child] of Object.entries(structure)) {
    collectLeaves(child, (value as Record<string, unknown>)[key], `${name}.${key}`, leaves, reject);
  }
}

/** The data that the caller passed for one input. A bare typed array has no shape. */
interface InputData {
  readonly slot: InputSlot;
  readonly data: TypedArray;
  readonly shape?: readonly number[];
}

function readInput(slot: InputSlot, leaf: unknown, reject: Reject): InputData {
  const { name, dtype } = slot;
  const Type = ARRAY_TYPES[dtype];
  if (slot.shape.length === 0 && (typeof leaf === "number" || (dtype === "bool" && typeof leaf === "boolean"))) {
    return { slot, data: Type.of(checkedNumber(slot, +leaf)) };
  }
  const bare = ArrayBuffer.isView(leaf) || Object(leaf) !== leaf || !("data" in (leaf as object));
  const given = (bare ? { data: leaf } : leaf) as Omit<InputData, "slot"> & { dtype?: string };
  if (kindOf(given.data).replace("Clamped", "") !== Type.name || (given.dtype ?? dtype) !== dtype) {
    const expected = slot.number ? "a number" : `${dtype}: a ${Type.name}, or { data, shape } with one`;
    const got = describe(given.data) + (bare ? "" : " as its data");
    reject("dtype-mismatch", name, expected, given.dtype !== dtype && given.dtype ? given.dtype : got);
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

/** If the shape of a bare array has exactly one unknown named size, infers it from the array's length. */
function inferSizeFromLength({ slot, data }: InputData, sizes: Map<string, number>): void {
  const unknown = slot.shape.filter((size) => typeof size === "string" && !sizes.has(size)) as string[];
  if (new Set(unknown).size !== 1) return;
  const known = storedLength(slot.dtype, shapeOf(slot, new Map([...sizes, [unknown[0], 1]])));
  const size = Math.round((data.length / known) ** (1 / unknown.length));
  if (size ** unknown.length * known === data.length) sizes.set(unknown[0], size);
}

function inferSizes({ symbols }: FunctionManifest, inputs: readonly InputData[]): Map<string, number> {
  const bindings = new SizeBindings();
  const { sizes } = bindings;
  for (const { slot, shape } of inputs) if (shape) bindings.bind(slot.name, slot.shape, shape);
  // A size inferred from one bare array may leave only one unknown in another, so repeat until nothing changes.
  for (let before = -1; before < sizes.size && sizes.size < symbols.length; ) {
    before = sizes.size;
    for (const input of inputs) if (!input.shape) inferSizeFromLength(input, sizes);
  }
  return sizes;
}

function checkShape({ slot, data, shape }: InputData, sizes: Sizes, reject: Reject): void {
  const expected = shapeOf(slot, sizes);
  const sameShape = !shape || (shape.length === expected.length && expected.every((size, i) => size === shape[i]));
  if (sameShape && storedLength(slot.dtype, expected) === data.length) return;
  const declared = slot.shape.map((size, axis) => (typeof size === "object" ? expected[axis] : size));
  const known = new Map([...sizes].filter(([symbol]) => declared.includes(symbol)));
  const hint = !shape && expected.some(Number.isNaN) ? ", which do not settle its sizes (pass { data, shape })" : "";
  reject(
    "shape-mismatch",
    slot.name,
    `${slot.dtype}[${declared.join(", ")}]${known.size > 0 ? ` with ${formatSizes(known)}` : ""}`,
    `${shape ? `the shape [${shape.join(", ")}] with ` : ""}${data.length} values${hint}`,
  );
}

/** Checks `args`, and returns the data for each input of `manifest` and the values of the named sizes. */
export function bindArguments(
  manifest: FunctionManifest,
  args: readonly unknown[],
): { inputs: TypedArray[]; sizes: Sizes } {
  const reject: Reject = (code, name, expected, got) => {
    throw new TracefuseError(code, `${manifest.name}: ${name} should be ${expected}, but got ${got}.`);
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
  OPTIONAL: if (seedSlot(manifest)) args = [{ [SEED_INPUT]: freshSeed(), ...(args[0] as object) }, ...args.slice(1)];
  const leaves: unknown[] = [];
  for (const [i, { name, structure }] of parameters.entries()) collectLeaves(structure, args[i], name, leaves, reject);
  const inputs = manifest.inputs.map((slot) => readInput(slot, leaves[slot.leaf], reject));

  const sizes = inferSizes(manifest, inputs);
  for (const input of inputs) checkShape(input, sizes, reject);
  OPTIONAL: for (const i of manifest.flags ?? []) sizes.set(inputs[i].slot.name, inputs[i].data[0] ? 1 : 0);
  return { inputs: inputs.map(({ data }) => data), sizes };
}

/** Checks the sizes that were passed to `prepare`. */
export function bindSizes(manifest: FunctionManifest, given: Readonly<Record<string, number>> = {}): Sizes {
  const { name } = manifest;
  const symbols = namedSizesIn(manifest);
  OPTIONAL: for (const i of manifest.flags ?? []) symbols.push(manifest.inputs[i].name);
  const sizes = new Map(Object.entries(given ?? {}));
  const isSize = (size: number | undefined): boolean => Number.isInteger(size) && (size as number) >= 0;
  if (sizes.size !== symbols.length || !symbols.every((symbol) => isSize(sizes.get(symbol)))) {
    const expected = symbols.length > 0 ? `a whole number for each of {${symbols.join(", ")}}` : "no sizes";
    throw new TracefuseError("invalid-argument", `${name}.prepare takes ${expected}, but got {${formatSizes(sizes)}}.`);
  }
  return sizes;
}
