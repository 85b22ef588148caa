import { toSize } from "../../compiler/ir/dim.ts";
import type { Value } from "../../compiler/ir/graph.ts";
import type { TypedArray } from "../../runtime/arrays.ts";
import { BorrowedStorage } from "../../runtime/storage.ts";
import { checkDType, isPlainObject } from "../core/arguments.ts";
import { dtypeOfArray, isTypedArray } from "../core/data.ts";
import { currentTrace } from "../core/dispatch.ts";
import { objectId } from "../core/object-id.ts";
import { toTensor, tracedNumber } from "../core/operands.ts";
import { isRecording } from "../core/tape-recording.ts";
import { Tensor } from "../core/tensor.ts";
import { splitInstance } from "../core/tree-classes.ts";
import { checkTree } from "../core/trees.ts";

/**
 * The cache key of a call of a jitted function: the structure, dtypes and shapes of its arguments as a flat list of
 * tokens. It also collects the leaves, in the order of `flatten`. Two calls may share a trace when their tokens are
 * equal. Comparing tokens one by one is the fast path of `jit`, since no string is built for a repeated call.
 */
export class CallKey {
  readonly tokens: unknown[] = [];
  readonly inputs: (Tensor | number)[] = [];
  /** For each argument, the index of its first input. */
  readonly starts: number[] = [];
  /** For each input, the index of the token at which its shape begins. A number has none. */
  readonly #shapeStarts: number[] = [];
  #nodes = 0;

  addArgument(argument: unknown, isStatic: boolean): void {
    this.starts.push(this.inputs.length);
    this.#add(argument, isStatic);
  }

  #add(node: unknown, isStatic: boolean, depth = 0): void {
    const { tokens, inputs } = this;
    if (typeof node === "bigint" && !isStatic) {
      this.#add(toTensor("jit", node), false, depth);
    } else if (isStatic || !(node instanceof Tensor || isTypedArray(node) || typeof node === "number")) {
      this.#addNode(node, isStatic, depth);
    } else if (typeof node === "number" || tracedNumber(node)) {
      tokens.push("number");
      inputs.push(node as Tensor | number);
    } else {
      const tensor = node instanceof Tensor ? node : borrow(node);
      const { dtype, shape } = tensor.type;
      this.#shapeStarts[inputs.length] = tokens.push(dtype, shape.length);
      for (let axis = 0; axis < shape.length; axis++) tokens.push(shape[axis]);
      inputs.push(tensor);
    }
  }

  #addNode(node: unknown, isStatic: boolean, depth: number): void {
    const { tokens } = this;
    if (Array.isArray(node)) {
      this.#enter(node.length, depth);
      tokens.push("array", node.length);
      for (const child of node) this.#add(child, isStatic, depth + 1);
    } else if (isPlainObject(node)) {
      const keys = Object.keys(node).sort();
      this.#enter(keys.length, depth);
      tokens.push("object", keys.length);
      for (const key of keys) tokens.push(key);
      for (const key of keys) this.#add(node[key], isStatic, depth + 1);
    } else if (isTypedArray(node)) {
      // The contents of a typed array can change, so compare by value and not by identity.
      tokens.push("static array", node[Symbol.toStringTag], node.join());
    } else if (Object(node) === node) {
      this.#addInstance(node as object, isStatic, depth);
    } else {
      tokens.push(`static ${typeof node}`, Object.is(node, -0) ? "-0" : String(node));
    }
  }

  #addInstance(node: object, isStatic: boolean, depth: number): void {
    const instance = splitInstance(node);
    if (!instance) {
      this.tokens.push("identity", objectId(node));
      return;
    }
    this.tokens.push("instance", objectId(instance.prototype));
    this.#addNode(instance.meta, true, depth);
    this.#addNode(instance.children, isStatic, depth);
  }

  #enter(children: number, depth: number): void {
    this.#nodes += children;
    checkTree(depth, this.#nodes);
  }

  matches(tokens: readonly unknown[]): boolean {
    if (tokens.length !== this.tokens.length) return false;
    for (let i = 0; i < tokens.length; i++) if (tokens[i] !== this.tokens[i]) return false;
    return true;
  }

  /** Returns, for each token, the named size that the traced `parameters` have in its place, if any. */
  sizeNames(parameters: readonly Value[]): (string | undefined)[] {
    const names = this.tokens.map((): string | undefined => undefined);
    for (const [input, start] of this.#shapeStarts.entries()) {
      if (start === undefined) continue;
      for (const [axis, size] of parameters[input].type.shape.map(toSize).entries()) {
        if (typeof size === "string") names[start + axis] = size;
      }
    }
    return names;
  }

  /**
   * Matches this key against `tokens`, letting the sizes in `names` differ. Returns the value of each named size, or
   * undefined if anything else differs or one name would need two values.
   */
  sizesAgainst(tokens: readonly unknown[], names: readonly (string | undefined)[]): Map<string, number> | undefined {
    if (tokens.length !== this.tokens.length) return undefined;
    const sizes = new Map<string, number>();
    for (let i = 0; i < tokens.length; i++) {
      const name = names[i];
      const token = this.tokens[i];
      if (name === undefined) {
        if (token !== tokens[i]) return undefined;
      } else if (sizes.get(name) !== token) {
        if (sizes.has(name) || typeof token !== "number") return undefined;
        sizes.set(name, token);
      }
    }
    return sizes;
  }

  toString(): string {
    return JSON.stringify(this.tokens.map(String));
  }
}

/**
 * Wraps a typed array as a tensor without copying it. That is safe because a compiled call copies its inputs in before
 * it returns.
 */
function borrow(array: TypedArray): Tensor {
  if (currentTrace() || isRecording()) return toTensor("jit", array);
  const dtype = checkDType("jit", dtypeOfArray(array));
  return new Tensor({ dtype, shape: [array.length] }, new BorrowedStorage(dtype, array.length, array));
}
