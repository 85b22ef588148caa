import { isDType } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape, type TensorType } from "../../compiler/ir/types.ts";
import { describe, isPlainObject } from "../../library/core/arguments.ts";
import { dtypeOfArray, isTypedArray } from "../../library/core/data.ts";
import { closestName } from "../../library/core/nearest.ts";
import { toTensor } from "../../library/core/operands.ts";
import { dataOf, Tensor } from "../../library/core/tensor.ts";
import { flatten, unflatten } from "../../library/core/trees.ts";
import { Spec } from "../../library/transforms/tracing.ts";
import { ARRAY_TYPES, storedLength, type TensorData } from "../../runtime/arrays.ts";
import type { Structure } from "../../runtime/manifest.ts";
import type { FileArray } from "../bytes/elements.ts";
import { tensorFromFile } from "../bytes/tensors.ts";

// A file holds arrays by name. A leaf of a tree is named by its dotted path, such as `layers.0.w`.

/** The arrays of a file. */
interface NamedArrays {
  readonly entries: ReadonlyMap<string, unknown>;
  read(key: string): FileArray | undefined;
}

/** The name of a leaf that is the whole tree. */
const LONE_NAME = "tensor";
/** Edit distance is quadratic, so longer names are not suggested. */
const MAX_SUGGESTION_LENGTH = 500;

/** A tensor as `graph.weights` and an artefact give it. */
const isTensorData = (node: unknown): node is TensorData =>
  isPlainObject(node) && typeof node.dtype === "string" && Array.isArray(node.shape) && isTypedArray(node.data);

/** The leaves of `tree` by name. `pastEnds` has, for each array in the tree, the name that one more item would have. */
function namedLeaves(caller: string, tree: unknown) {
  const leaves: unknown[] = [];
  const structure = flatten(tree, leaves, isTensorData);
  const names = new Map<string, number>();
  const pastEnds: string[] = [];
  const visit = (node: Structure, path: readonly string[]): void => {
    if (typeof node === "number") {
      const name = path.length > 0 ? path.join(".") : LONE_NAME;
      if (names.has(name)) fail("invalid-argument", `${caller} got two leaves with the path "${name}". Rename one.`);
      names.set(name, node);
    } else if (node !== null) {
      if (Array.isArray(node)) pastEnds.push([...path, node.length].join("."));
      for (const [key, child] of Object.entries(node)) visit(child, [...path, key]);
    }
  };
  visit(structure, []);
  return { structure, leaves, names, pastEnds };
}

/** `leaf` as plain data. A JavaScript number keeps all its 64 bits. */
function arrayOf(caller: string, name: string, leaf: unknown): FileArray {
  if (leaf instanceof Tensor) return dataOf(leaf);
  if (typeof leaf === "number") return { dtype: "float64", shape: [], data: Float64Array.of(leaf) };
  if (typeof leaf === "boolean" || typeof leaf === "bigint") return dataOf(toTensor(caller, leaf));
  if (isTypedArray(leaf)) return { dtype: dtypeOfArray(leaf), shape: [leaf.length], data: leaf };
  if (!isTensorData(leaf)) {
    const wanted = "a tensor, a typed array, a number or a boolean";
    return fail("invalid-argument", `${caller} needs each leaf to be ${wanted}, but "${name}" is ${describe(leaf)}.`);
  }
  const { dtype, shape, data } = leaf;
  const fits =
    isDType(dtype) &&
    data[Symbol.toStringTag] === ARRAY_TYPES[dtype].name &&
    shape.every((size) => Number.isSafeInteger(size) && size >= 0) &&
    data.length === storedLength(dtype, shape);
  if (!fits) {
    fail("invalid-argument", `${caller} got "${name}", whose data is not that of ${dtype}[${shape.join(", ")}].`);
  }
  return leaf;
}

/** The leaves of `tree`, by name. */
export function arraysOfTree(caller: string, tree: unknown): Map<string, FileArray> {
  const { leaves, names } = namedLeaves(caller, tree);
  return new Map([...names].map(([name, leaf]) => [name, arrayOf(caller, name, leaves[leaf])]));
}

const quote = (file: string, name: string): string => `${file}, under ${JSON.stringify(name)},`;

/** Every tensor of a file, by name. `file` names it in errors. */
export const readAll = (arrays: NamedArrays, file: string): Record<string, Tensor> =>
  Object.fromEntries(
    [...arrays.entries.keys()].map((name) => [name, tensorFromFile(arrays.read(name) as FileArray, quote(file, name))]),
  );

/** Checks `array` against the leaf `like`. Returns a JavaScript scalar if `like` is one, and otherwise a tensor. */
function restoreLeaf(array: FileArray, like: unknown, type: TensorType | FileArray, name: string): unknown {
  const { dtype, shape, data } = array;
  const fitsShape =
    shape.length === type.shape.length && type.shape.every((size, i) => typeof size !== "number" || size === shape[i]);
  const fitsDType = dtype === type.dtype || (typeof like === "number" && /^(b?float\d+|u?int(8|16|32))$/.test(dtype));
  if (!fitsShape || !fitsDType) {
    const wanted = typeof like === "number" ? "a number" : type.dtype + formatShape(type.shape);
    const holds = `holds ${dtype}${formatShape(shape)}, but like has ${wanted}`;
    fail(fitsShape ? "dtype-mismatch" : "shape-mismatch", `${name} ${holds}. Was it saved from another model?`);
  }
  if (typeof like === "number" || typeof like === "bigint") return data[0];
  return typeof like === "boolean" ? data[0] !== 0 : tensorFromFile(array, name);
}

/** Reads the file into a tree with the structure of `like`. Tensors that `like` does not name are not read. */
export function readLike(caller: string, arrays: NamedArrays, like: unknown, file: string): unknown {
  const { structure, leaves, names, pastEnds } = namedLeaves(caller, like);
  const unused = [...arrays.entries.keys()].filter((name) => !names.has(name));
  const missing = (name: string): never => {
    const near = unused.filter((other) => other.length <= MAX_SUGGESTION_LENGTH);
    const hint = near.length > 0 ? ` The nearest is ${JSON.stringify(closestName(name, near))}.` : "";
    return fail("tree-mismatch", `${file} has no tensor ${JSON.stringify(name)}, which like asks for.${hint}`);
  };
  // A model restored with only some of its layers would run and give wrong numbers, so a shorter array is an error.
  const surplus = unused.find((name) => pastEnds.some((path) => name === path || name.startsWith(`${path}.`)));
  if (surplus !== undefined) {
    fail("tree-mismatch", `${file} has the tensor ${JSON.stringify(surplus)}, but that array is shorter in like.`);
  }
  const restored: unknown[] = [];
  for (const [name, index] of names) {
    const leaf = leaves[index];
    const given = leaf instanceof Tensor ? leaf.type : undefined;
    const type = leaf instanceof Spec ? leaf : (given ?? arrayOf(caller, name, leaf));
    restored[index] = restoreLeaf(arrays.read(name) ?? missing(name), leaf, type, quote(file, name));
  }
  return unflatten(structure, restored);
}
