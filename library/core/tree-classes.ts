import { fail } from "../../compiler/ir/location.ts";
import { isPlainObject } from "./arguments.ts";

// An instance of a registered class nests like a plain object of its fields. Any other instance is a leaf.

export type Fields = Record<string, unknown>;

/** The names of the meta fields of each registered class, by its prototype. */
const registered = new WeakMap<object, readonly string[]>();

/** What an instance has beside its children: its class, and the fields that are not part of the tree. */
export interface InstanceInfo {
  readonly prototype: object;
  readonly meta: Fields;
}

export function registerClass(prototype: object, metaFields: readonly string[]): void {
  registered.set(prototype, metaFields);
}

/** The meta fields of a class and of those that it extends, or nothing if none of them is registered. */
function metaFieldsOf(prototype: object | null): readonly string[] | undefined {
  if (prototype === null) return undefined;
  const inherited = metaFieldsOf(Object.getPrototypeOf(prototype));
  const own = registered.get(prototype);
  return own && inherited ? [...inherited, ...own] : (own ?? inherited);
}

export const classNameOf = ({ prototype }: InstanceInfo): string => prototype.constructor.name;

/** `node` taken apart, if it is an instance of a registered class. */
export function splitInstance(node: unknown): (InstanceInfo & { readonly children: Fields }) | undefined {
  if (typeof node !== "object" || node === null) return undefined;
  const prototype = Object.getPrototypeOf(node);
  const metaFields = metaFieldsOf(prototype);
  if (!metaFields) return undefined;
  const parts = { prototype, meta: {} as Fields, children: {} as Fields };
  for (const [key, value] of Object.entries(node)) {
    const isMeta = metaFields.includes(key);
    // An arrow function keeps the `this` that it was made with, so it would go on reading the old tensors.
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

/** The children of a plain object or of an instance of a registered class. Anything else has none. */
export const childrenOf = (node: unknown): Fields | undefined =>
  isPlainObject(node) ? node : splitInstance(node)?.children;

/** A new instance. Its constructor is not called, and nor is any setter. */
export const joinInstance = ({ prototype, meta }: InstanceInfo, children: Fields): object =>
  Object.create(prototype, Object.getOwnPropertyDescriptors({ ...children, ...meta }));
