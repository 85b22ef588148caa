import { isDType } from "../../compiler/ir/dtype.ts";
import { checkTensorSize } from "../../compiler/ir/limits.ts";
import { type Tensor, tensorOf } from "../../library/core/tensor.ts";
import type { ArrayFile, InputArray } from "../arrays/array-file.ts";
import { dottedPath, nameFor, namesByPath, suggestion } from "../arrays/names.ts";
import { convertWithNotes, defaultTypeFor, describeActual, fitInput, hasShape } from "../inputs/convert.ts";
import type { DeclaredType, TensorAnnotation } from "../model/declaration.ts";
import { refuse } from "../report.ts";
import { Constant, type SizeBinding } from "./constant.ts";

const join = (path: string, key: string | number): string => (path ? `${path}.${key}` : `${key}`);
const NUMBER_LIST = /^(?:readonly )?number(?:\[\])+$/;
const isNumbers = (type: DeclaredType): boolean =>
  type.kind === "tuple" ? type.items.every(isNumbers) : type.kind === "number" || NUMBER_LIST.test(type.text);
const shapeOfNumbers = (type: DeclaredType): unknown[] => {
  if (type.kind === "tuple") return [type.items.length, ...(type.items[0] ? shapeOfNumbers(type.items[0]) : [])];
  return type.kind === "number" ? [] : (type.text.match(/\[\]/g) ?? []).map(() => "any");
};

/** Reads the value of one parameter from a file. Where it has no declared type, the names in the file give the nesting. */
export class ConstantReader {
  readonly #arrays: ArrayFile;
  readonly #parameter: string;
  /** The names of the file's tensors, by their paths below the parameter. */
  readonly #names: ReadonlyMap<string, string>;
  readonly #sizes: SizeBinding[] = [];

  constructor(arrays: ArrayFile, parameter: string) {
    this.#arrays = arrays;
    this.#parameter = parameter;
    const isReadable = (name: string): boolean => !/^(?:string|other)$/.test(arrays.entries.get(name)?.dtype ?? "");
    this.#names = new Map([...namesByPath(arrays)].filter(([, name]) => isReadable(name)));
  }

  constant(type: DeclaredType): Constant {
    const { lone, file } = this.#arrays;
    const isTree = type.kind === "object" || type.kind === "tuple";
    if (lone !== undefined && isTree && !isNumbers(type)) {
      const advice = "Give a file of named tensors, or fix each part by its dotted path.";
      refuse("tree-mismatch", `The parameter ${this.#parameter} is ${type.text}, but ${file} is one tensor. ${advice}`);
    }
    const own = dottedPath(this.#parameter);
    const isLeaf = lone !== undefined || type.kind === "tensor" || type.kind === "number";
    if (isLeaf) {
      const name = nameFor(this.#arrays, own) ?? this.#missing(own, "");
      return new Constant(this.#leaf(type, name, ""), this.#sizes);
    }
    // The file's names may or may not begin with that of the parameter.
    const fields = type.kind === "object" ? [...type.fields.keys()].map(dottedPath) : [];
    const isPrefixed = this.#has(own) && !fields.some((field) => this.#has(field));
    return new Constant(this.#tree(type, isPrefixed ? own : "", ""), this.#sizes);
  }

  #has = (path: string): boolean => this.#names.has(path) || this.#below(path).length > 0;

  #below(path: string): string[] {
    return [...this.#names.keys()].filter((other) => path === "" || other.startsWith(`${path}.`));
  }

  #missing(path: string, part: string): never {
    const needs = `which the parameter ${this.#label(part)} needs`;
    const hint = suggestion(path, this.#arrays);
    return refuse("tree-mismatch", `${this.#arrays.file} has no tensor ${JSON.stringify(path)}, ${needs}. ${hint}`);
  }

  /** The value at `path` in the file, for the `part` of the parameter. */
  #tree(type: DeclaredType, path: string, part: string): unknown {
    const child = (inner: DeclaredType, key: string | number): unknown =>
      this.#tree(inner, join(path, dottedPath(`${key}`)), join(part, key));
    const name = this.#names.get(path);
    if (type.kind === "object") {
      const isAbsent = (key: string): boolean => type.optional.has(key) && !this.#has(join(path, dottedPath(key)));
      const fields = [...type.fields].filter(([key]) => !isAbsent(key));
      return Object.fromEntries(fields.map(([key, field]) => [key, child(field, key)]));
    }
    if (type.kind === "tuple" && !(name !== undefined && isNumbers(type))) {
      // A model that got only the first of its layers would still run, and give wrong numbers.
      const past = join(path, type.items.length);
      if (this.#has(past)) {
        const shorter = `${this.#label(part)} has only ${type.items.length} items`;
        refuse("tree-mismatch", `${this.#arrays.file} has tensors for "${past}", but ${shorter}.`);
      }
      return type.items.map(child);
    }
    if (type.kind === "constant" && type.value !== undefined) return type.value;
    if (name !== undefined) return this.#leaf(type, name, part);
    const isOpen = type.kind === "unknown" || type.kind === "constant";
    return isOpen && this.#below(path).length > 0 ? this.#undeclared(path, part) : this.#missing(path, part);
  }

  /** All the tensors below `path`. Each is read on first use, so a checkpoint's optimizer state is never read. */
  #undeclared(path: string, part: string): unknown {
    const start = path ? path.length + 1 : 0;
    const below = this.#below(path);
    const keys = new Set(below.map((other) => other.slice(start).split(".")[0]));
    const isList = [...keys].every((_, i) => keys.has(`${i}`));
    const node = isList ? [] : {};
    const define = (key: string, at: string, enumerable: boolean): void => {
      const name = this.#names.get(at);
      const inner = join(part, at.slice(start));
      let value: unknown;
      const make = () => (name === undefined ? this.#undeclared(at, inner) : this.#tensor({}, name, inner));
      Object.defineProperty(node, key, { enumerable, configurable: true, get: () => (value ??= make()) });
    };
    // A tensor is also available under its full name, as in weights["dense/kernel"].
    for (const other of below) {
      for (const alias of [other, this.#names.get(other) as string]) define(alias.slice(start), other, false);
    }
    for (const key of keys) define(key, join(path, key), true);
    return node;
  }

  #leaf(type: DeclaredType, name: string, part: string): unknown {
    if (type.kind === "tensor") return this.#tensor(type, name, part);
    const isSetting = isNumbers(type) || /^(?:boolean|number|true|false)$/.test(type.text);
    if (!isSetting && this.#arrays.format !== "value") return this.#tensor({}, name, part);
    const shape = isNumbers(type) ? shapeOfNumbers(type) : [];
    const input = this.#read(name, shape, isNumbers(type) ? type.text : "a single value", part);
    const isBoolean = type.text === "boolean" || (input.dtype === "bool" && !isNumbers(type));
    const { data } = convertWithNotes(this.#label(part), input, isBoolean ? "bool" : "float64");
    return isBoolean ? data[0] !== 0 : tensorOf({ dtype: "float64", shape: input.shape, data }).toArray();
  }

  #label = (part: string): string => (part ? `${this.#parameter}.${part}` : this.#parameter);

  /** The tensor `name`, checked against `shape`, in which whatever is not a number is any size. */
  #read(name: string, shape: readonly unknown[], wanted: string, part: string): InputArray {
    const input = fitInput(this.#arrays.read(name), shape);
    if (hasShape(input, shape)) return input;
    return refuse(
      "shape-mismatch",
      `The parameter ${this.#label(part)} must be ${wanted}, but ${describeActual(input)}.`,
    );
  }

  #tensor({ dtype, shape }: Partial<TensorAnnotation>, name: string, part: string): Tensor {
    const by = this.#label(part);
    const input = shape
      ? this.#read(name, shape, `${dtype ?? ""}[${shape.join(", ")}]`, part)
      : this.#arrays.read(name);
    for (const [axis, symbol] of shape?.entries() ?? []) {
      if (typeof symbol === "string") this.#sizes.push({ symbol, size: input.shape[axis], by });
    }
    const wanted = dtype ?? defaultTypeFor(input).dtype;
    if (!isDType(wanted)) refuse("unsupported-dtype", `The parameter ${by} has the unknown dtype "${wanted}".`);
    checkTensorSize(wanted, input.shape);
    return tensorOf(convertWithNotes(by, input, wanted));
  }
}
