import { ts } from "ts-morph";
import { LIMITS } from "../../../compiler/ir/limits.ts";
import type { DeclaredType, TensorAnnotation, TypeProblem } from "../declaration.ts";
import type { TypedModel } from "./program.ts";
import { positionOf } from "./syntax.ts";

const hasFlag = (type: ts.Type, flags: ts.TypeFlags): boolean => (type.flags & flags) !== 0;

/** Whether a value of `type` is fixed while tracing, as booleans and strings are. */
export const isStaticType = (type: ts.Type): boolean =>
  type.isUnion() ? type.types.every(isStaticType) : hasFlag(type, ts.TypeFlags.BooleanLike | ts.TypeFlags.StringLike);

/** Turns TypeScript's types into declarations. The checker has already seen through aliases, imports and generics. */
export class TypeReader {
  readonly #source: TypedModel;
  readonly #checker: ts.TypeChecker;

  constructor(source: TypedModel) {
    this.#source = source;
    this.#checker = source.program.getTypeChecker();
  }

  /** `node` is the declaration that errors about `type` should point at. */
  read(type: ts.Type, node: ts.Node, enclosing: readonly ts.Type[] = []): DeclaredType {
    const checker = this.#checker;
    const text = checker.typeToString(type).replaceAll("Tensor<string, Shape>", "Tensor").replaceAll(", Shape>", ">");
    const place = { position: positionOf(node), text };
    const unknown = (problem: TypeProblem): DeclaredType => ({ ...place, kind: "unknown", problem });
    const readPart = (part: ts.Type, at = node): DeclaredType => this.read(part, at, [...enclosing, type]);

    if (hasFlag(type, ts.TypeFlags.Any | ts.TypeFlags.Unknown)) {
      const written = (node as ts.ParameterDeclaration).type;
      return written ? { ...unknown("unresolved"), text: written.getText() } : unknown("unannotated");
    }
    if (hasFlag(type, ts.TypeFlags.TypeParameter)) return readPart(type.getConstraint() ?? checker.getAnyType());
    if (hasFlag(type, ts.TypeFlags.Number)) return { ...place, kind: "number" };
    if (hasFlag(type, ts.TypeFlags.Null)) return { ...place, kind: "constant", value: null };
    if (hasFlag(type, ts.TypeFlags.BooleanLiteral)) return { ...place, kind: "constant", value: text === "true" };
    if (type.isStringLiteral()) return { ...place, kind: "constant", value: type.value };
    if (this.#isTensor(type)) return { ...place, kind: "tensor", ...this.#tensorType(type) };
    if (enclosing.includes(type) || enclosing.length > LIMITS.declaredNesting) return unknown("recursive");

    const items = this.#tupleItems(type);
    if (items) return { ...place, kind: "tuple", items: items.map((item) => readPart(item)) };
    if (checker.isArrayLikeType(type)) return unknown("array");
    if (!this.#isPlainObject(type)) return unknown("other");
    const fields = new Map<string, DeclaredType>();
    const optional = new Set<string>();
    for (const property of type.getProperties()) {
      const fieldType = checker.getTypeOfSymbol(property);
      const field = readPart(fieldType, property.declarations?.[0]);
      const isOptional = (property.flags & ts.SymbolFlags.Optional) !== 0;
      if (isOptional) optional.add(property.name);
      if (!isOptional || !isStaticType(fieldType)) fields.set(property.name, field);
    }
    return { ...place, kind: "object", fields, optional };
  }

  #isTensor(type: ts.Type): boolean {
    const symbol = type.getSymbol();
    return symbol?.name === "Tensor" && symbol.valueDeclaration?.getSourceFile() === this.#source.library;
  }

  #tensorType(type: ts.Type): Partial<TensorAnnotation> {
    const [dtype, shape] = this.#checker.getTypeArguments(type as ts.TypeReference);
    const literal = (size: ts.Type) => (size.isStringLiteral() || size.isNumberLiteral() ? size.value : undefined);
    const sizes = this.#tupleItems(shape)?.map(literal);
    return {
      dtype: dtype.isStringLiteral() ? dtype.value : undefined,
      shape: sizes?.every((size) => size !== undefined) ? sizes : undefined,
    };
  }

  /** The items of a tuple of fixed length. */
  #tupleItems(type: ts.Type): readonly ts.Type[] | undefined {
    if (!this.#checker.isTupleType(type)) return undefined;
    const tuple = type as ts.TupleTypeReference;
    return tuple.target.combinedFlags & ts.ElementFlags.Variable ? undefined : this.#checker.getTypeArguments(tuple);
  }

  #isPlainObject(type: ts.Type): boolean {
    if (type.isIntersection()) return type.types.every((part) => this.#isPlainObject(part));
    return (
      hasFlag(type, ts.TypeFlags.Object) &&
      !((type.getSymbol()?.flags ?? 0) & ts.SymbolFlags.Class) &&
      type.getCallSignatures().length === 0 &&
      this.#checker.getIndexInfosOfType(type).length === 0 &&
      !type.getProperties().some(({ flags }) => flags & ts.SymbolFlags.Method)
    );
  }
}
