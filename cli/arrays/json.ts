import { isDType } from "../../compiler/ir/dtype.ts";
import type { Scalar } from "../../compiler/ir/elements.ts";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { storedLength } from "../../runtime/arrays.ts";
import { convertInput } from "../inputs/convert.ts";
import { refuse } from "../report.ts";
import { type ArrayFile, type Input, labelOf, loneArray } from "./array-file.ts";
import { fromText, parseNumber } from "./numbers.ts";

/** An escape, a quote, or what must be quoted to come through `JSON.parse`: Python's NaN and Infinity, and long whole numbers. */
const FRAGILE = /\\.|"|NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

const isRecord = (node: unknown): node is Record<string, unknown> =>
  typeof node === "object" && node !== null && !Array.isArray(node);
const isTensorForm = (node: unknown): node is Record<string, unknown> =>
  isRecord(node) && typeof node.dtype === "string" && "shape" in node && "data" in node;
const excerpt = (node: unknown): string =>
  Array.isArray(node) ? `a list of ${node.length}` : isRecord(node) ? "an object" : JSON.stringify(node).slice(0, 40);

function readNested(root: unknown, file: string): Input {
  const shape: number[] = [];
  for (let level = root; Array.isArray(level); level = level[0]) {
    if (shape.push(level.length) > LIMITS.declaredNesting)
      refuse("limit-exceeded", `${file} nests more than ${LIMITS.declaredNesting} deep.`);
  }
  const values: (Scalar | boolean)[] = [];
  const index: number[] = [];
  const unexpected = (node: unknown, wanted: string): never => {
    const place = index.length > 0 ? ` at [${index.join("][")}]` : "";
    return refuse("invalid-file", `${file} has ${excerpt(node)}${place}, where ${wanted} should be.`);
  };
  const visit = (node: unknown): void => {
    const axis = index.length;
    if (axis === shape.length) {
      const value = typeof node === "string" ? parseNumber(node) : node;
      const isValue = typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";
      values.push(isValue ? value : unexpected(node, "a number"));
    } else if (Array.isArray(node) && node.length === shape[axis]) {
      for (index[axis] = 0; index[axis] < node.length; index[axis]++) visit(node[index[axis]]);
      index.pop();
    } else unexpected(node, `a list of ${shape[axis]}`);
  };
  visit(root);
  return fromText(values, shape, file);
}

/** `{ dtype, shape, data }`, as `run --json` prints it. */
function readTensorForm({ dtype, shape, data }: Record<string, unknown>, file: string): Input {
  if (!isDType(dtype)) refuse("unsupported-dtype", `${file} has the dtype ${excerpt(dtype)}, which no tensor has.`);
  const isSize = (size: number): boolean => Number.isSafeInteger(size) && size >= 0;
  if (!Array.isArray(shape) || shape.length > LIMITS.declaredNesting || !shape.every(isSize)) {
    refuse("invalid-file", `${file} has a shape that is not a list of sizes.`);
  }
  const [values, needed] = [readNested(data, file), storedLength(dtype, shape)];
  if (values.data.length !== needed) {
    const type = dtype + formatShape(shape);
    refuse("invalid-file", `${file} says ${type}, which takes ${needed} values, but has ${values.data.length}.`);
  }
  return { dtype, shape, file, data: convertInput("tensor", values, dtype === "complex64" ? "float32" : dtype) };
}

function parse(text: string, file: string): unknown {
  let inString = false;
  const quoted = text.replace(FRAGILE, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || token[0] === "\\" ? token : `"${token}"`;
  });
  try {
    return JSON.parse(quoted);
  } catch (error) {
    // The added quotes have moved every offset, but no line.
    const lineAt = (_: string, offset: string) => ` in line ${quoted.slice(0, Number(offset)).split("\n").length}`;
    const cause = (error as Error).message.replace(/(?: in JSON)? at position (\d+).*/, lineAt);
    return refuse("invalid-file", `${file} is not valid JSON: ${cause.replace(/\s+/g, " ")}.`);
  }
}

/** JSON text: nested lists, the tensor form, or a tree of these, whose leaves are named by their dotted paths. */
export function openJson(text: string, file: string): ArrayFile {
  const isTree = (node: unknown): node is object =>
    Array.isArray(node) ? isRecord(node[0]) : isRecord(node) && !isTensorForm(node);
  const readLeaf = (node: unknown, label: string) =>
    (isTensorForm(node) ? readTensorForm : readNested)(node as never, label);
  const root = parse(text, file);
  if (!isTree(root)) {
    const array = readLeaf(root, file);
    return loneArray(file, "JSON", array, () => array);
  }
  const arrays = new Map<string, Input>();
  const visit = (tree: object, path: readonly string[]): void => {
    if (path.length > LIMITS.declaredNesting)
      refuse("limit-exceeded", `${file} nests more than ${LIMITS.declaredNesting} deep.`);
    for (const [key, node] of Object.entries(tree)) {
      const name = [...path, key].join(".");
      // Beside the tensors there may be a title or the like.
      const isOther = node === null || (typeof node === "string" && parseNumber(node) === undefined);
      if (isTree(node)) visit(node, [...path, key]);
      else if (arrays.has(name)) refuse("invalid-file", `${file} has two tensors with the path "${name}".`);
      else if (!isOther) arrays.set(name, readLeaf(node, labelOf(file, name)));
    }
  };
  visit(root, []);
  return { file, format: "JSON", entries: arrays, read: (key) => arrays.get(key) as Input };
}
