import { fail } from "../../compiler/ir/location.ts";
import type { AttrValue } from "../schemas/tensorflow/core/framework/attr_value_pb.ts";
import type { NodeDef } from "../schemas/tensorflow/core/framework/node_def_pb.ts";
import { constantOf, partialShape } from "./constants.ts";
import { requireDType } from "./dtypes.ts";
import type { TfFunction, TfNode } from "./ops/node.ts";

type Kind = NonNullable<AttrValue["value"]["case"]>;
type ValueOfKind<K extends Kind> = Extract<AttrValue["value"], { case: K }>["value"];

/** The attribute `name` of `node`, if it has one of that kind. */
export function attributeOf<K extends Kind>(node: NodeDef, name: string, kind: K): ValueOfKind<K> | undefined {
  const attribute = node.attr[name]?.value;
  return attribute?.case === kind ? (attribute.value as never) : undefined;
}

/** The names of the functions in the attribute `name`. */
export const functionNames = (node: NodeDef, name: string): string[] =>
  (attributeOf(node, name, "list")?.func ?? [attributeOf(node, name, "func") ?? []].flat()).map((f) => f.name);

export const textOf = (bytes: Uint8Array): string => new TextDecoder().decode(bytes);

/** Wraps `node` in the typed getters that an op uses. */
export function viewOf(node: NodeDef, lookUp: (name: string) => TfFunction): TfNode {
  const getter =
    <K extends Kind, T>(kind: K, read: (attribute: ValueOfKind<K>, name: string) => T) =>
    (name: string, fallback?: T): T => {
      const attribute = attributeOf(node, name, kind);
      if (attribute !== undefined) return read(attribute, name);
      if (fallback !== undefined && !node.attr[name]) return fallback;
      return fail("invalid-model", `Its attribute "${name}" is ${node.attr[name] ? "of the wrong type" : "missing"}.`);
    };
  return {
    name: node.name,
    op: node.op,
    has: (name) => Object.hasOwn(node.attr, name),
    int: getter("i", (value) => Number(value)),
    float: getter("f", (value) => value),
    bool: getter("b", (value) => value),
    string: getter("s", textOf),
    dtype: getter("type", (type, name) => requireDType(type, `Its attribute "${name}"`)),
    ints: getter("list", ({ i }): readonly number[] => i.map(Number)),
    floats: getter("list", ({ f }): readonly number[] => f),
    strings: getter("list", ({ s }): readonly string[] => s.map(textOf)),
    shape: (name) => partialShape(attributeOf(node, name, "shape")),
    tensor: getter("tensor", constantOf),
    functions(name) {
      const names = functionNames(node, name);
      if (names.length === 0) fail("invalid-model", `Its attribute "${name}" names no function.`);
      return names.map(lookUp);
    },
  };
}
