import { isDType } from "../../compiler/ir/dtype.ts";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { storedLength } from "../../runtime/arrays.ts";
import { convertInput } from "../inputs/convert.ts";
import { refuse } from "../report.ts";
import { type ArrayFile, type InputArray, labelOf, loneArray } from "./array-file.ts";
import { cutLists, readList } from "./json-lists.ts";
import { parseNumber, singleValue } from "./numbers.ts";

/** An escape, a quote, or a token that must be quoted to survive `JSON.parse`: Python's NaN and Infinity, or a long integer. */
const SPECIAL_TOKEN = /\\.|"|NaN|-?Infinity|(?<![\d.eE+-])-?\d{16,}(?![\d.eE])/g;

const isRecord = (node: unknown): node is Record<string, unknown> =>
  typeof node === "object" && node !== null && !Array.isArray(node);
const isTensorForm = (node: unknown): node is Record<string, unknown> =>
  isRecord(node) && typeof node.dtype === "string" && "shape" in node && "data" in node;
const excerpt = (node: unknown): string => (isRecord(node) ? "an object" : JSON.stringify(node).slice(0, 40));

/** A value, or the list that `cutLists` left `[offset]` for. */
function readNested(node: unknown, text: string, file: string): InputArray {
  if (Array.isArray(node) && !isRecord(node[0])) return readList(text, node[0], file);
  const value = typeof node === "string" ? parseNumber(node) : node;
  const isValue = typeof value === "number" || typeof value === "bigint" || typeof value === "boolean";
  if (!isValue) refuse("invalid-file", `${file} has ${excerpt([node].flat()[0])}, where a number should be.`);
  return { ...singleValue(value), file };
}

/** `{ dtype, shape, data }`, as `run --json` prints it. */
function readTensorForm(
  { dtype, shape: sizes, data }: Record<string, unknown>,
  text: string,
  file: string,
): InputArray {
  if (!isDType(dtype)) refuse("unsupported-dtype", `${file} has the dtype ${excerpt(dtype)}, which no tensor has.`);
  const list = Array.isArray(sizes) ? readNested(sizes, text, `The shape of ${file}`) : undefined;
  const isList = list?.dtype === "float64" && list.shape.length === 1 && list.shape[0] <= LIMITS.declaredNesting;
  const shape = isList ? Array.from(list.data as Float64Array) : undefined;
  if (!shape?.every((size) => Number.isSafeInteger(size) && size >= 0)) {
    refuse("invalid-file", `${file} has a shape that is not a list of sizes.`);
  }
  const values = readNested(data, text, file);
  const needed = storedLength(dtype, shape);
  if (values.data.length !== needed) {
    const type = dtype + formatShape(shape);
    refuse("invalid-file", `${file} says ${type}, which takes ${needed} values, but has ${values.data.length}.`);
  }
  return { dtype, shape, file, data: convertInput("tensor", values, dtype === "complex64" ? "float32" : dtype) };
}

function parse(text: string, file: string): unknown {
  let inString = false;
  const quoted = cutLists(text).replace(SPECIAL_TOKEN, (token) => {
    if (token === '"') inString = !inString;
    return inString || token === '"' || token[0] === "\\" ? token : `"${token}"`;
  });
  try {
    return JSON.parse(quoted);
  } catch (error) {
    // The cuts and the added quotes have moved every offset, but no line.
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
    (isTensorForm(node) ? readTensorForm : readNested)(node as never, text, label);
  const root = parse(text, file);
  if (!isTree(root)) {
    const array = readLeaf(root, file);
    return loneArray(file, "JSON", array, () => array);
  }
  const arrays = new Map<string, InputArray>();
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
  return { file, format: "JSON", entries: arrays, read: (key) => arrays.get(key) as InputArray };
}
