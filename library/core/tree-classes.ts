import { fail } from "../../compiler/ir/location.ts";
import { isPlainObject } from "./arguments.ts";

// An instance of a registered class nests like a plain object of its fields. Any other instance is a leaf.

export type Fields = Record<string, unknown>;

/** The names of the meta fields of each registered class, by its prototype. */
const registered = new WeakMap<object, readonly string[]>();

/** The parts of an instance that are not its children: its class and its meta fields. */
export interface InstanceInfo {
  readonly prototype: object;
  readonly meta: Fields;
}

export function registerClass(prototype: object, metaFields: readonly string[]): void {
  registered.set(prototype, metaFields);
}

/** Returns the meta fields of a class and its base classes, or undefined if none of them is registered. */
function metaFieldsOf(prototype: object | null): readonly string[] | undefined {
  if (prototype === null) return undefined;
  const inherited = metaFieldsOf(Object.getPrototypeOf(prototype));
  const own = registered.get(prototype);
  return own && inherited ? [...inherited, ...own] : (own ?? inherited);
}

export const classNameOf = ({ prototype }: InstanceInfo): string => prototype.constructor.name;

/**
 * Splits an instance of a registered class into its class, meta fields and children. Returns undefined for anything
 * else.
 */
export function splitInstance(node: unknown): (InstanceInfo & { readonly children: Fields }) | undefined {
  if (typeof node !== "object" || node === null) return undefined;
  const prototype = Object.getPrototypeOf(node);
  const metaFields = metaFieldsOf(prototype);
  if (!metaFields) return undefined;
  const parts = { prototype, meta: {} as Fields, children: {} as Fields };
  for (const [key, value] of Object.entries(node)) {
    const isMeta = metaFields.includes(key);
    // An arrow function is bound to the original instance, so in a rebuilt one it would still read the old tensors.
    if (!isMeta && typeof value === "function") {
      fail(
        "invalid-argument",
        `The field ${key} of ${classNameOf(parts)} is a function. Make it a method or, if it does not use this, list it in metaFields.`,
      );
    }
    (isMeta ? parts.meta : parts.children)[key] = value;
  }
  return parts;
}

/** Returns the children of a plain object or of an instance of a registered class, and undefined for anything else. */
export const childrenOf = (node: unknown): Fields | undefined =>
  isPlainObject(node) ? node : splitInstance(node)?.children;

/** The inverse of `splitInstance`. It calls neither the constructor nor any setter. */
export const joinInstance = ({ prototype, meta }: InstanceInfo, children: Fields): object =>
  Object.create(prototype, Object.getOwnPropertyDescriptors({ ...children, ...meta }));
