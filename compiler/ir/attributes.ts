import type { TypedArray } from "../../runtime/arrays.ts";
import { type Dim, isDim, SymbolicDim } from "./dim.ts";
import { type DType, isDType } from "./dtype.ts";

/** An attribute that cannot be serialized, such as a user's derivative rule. IR text prints it as `null`. */
export class Opaque<T = unknown> {
  readonly value: T;

  constructor(value: T) {
    this.value = value;
  }

  toString(): string {
    return "null";
  }
}

export type AttributeValue =
  number | boolean | string | null | SymbolicDim | TypedArray | Opaque | readonly AttributeValue[];

/** An op's compile-time arguments, such as the `axes` of a reduction. */
export type Attributes = { readonly [name: string]: AttributeValue };

/** The type of one attribute: a check, and the words for the error when it fails. */
export interface AttributeKind<T> {
  /** Completes the message "The attribute … must be …". */
  readonly description: string;
  accepts(value: unknown): value is T;
}

export type AttributeSchema<A> = { readonly [Name in keyof A]: AttributeKind<A[Name]> };

const kind = <T>(description: string, accepts: (value: unknown) => boolean): AttributeKind<T> => ({
  description,
  accepts: (value): value is T => accepts(value),
});

const listOf = <T>(description: string, accepts: (value: unknown) => boolean): AttributeKind<readonly T[]> =>
  kind(`a list of ${description}`, (value) => Array.isArray(value) && value.every(accepts));

const isIntegerFrom = (least: number) => (value: unknown) => Number.isSafeInteger(value) && (value as number) >= least;
const isSize = (value: unknown): boolean => isDim(value) && (typeof value !== "number" || value >= 0);

/** The attribute types for op records, as in `attributes: { axes: attribute.naturals }`. */
export const attribute = {
  flag: kind<boolean>("true or false", (value) => typeof value === "boolean"),
  optionalFlag: kind<boolean | undefined>(
    "true or false",
    (value) => value === undefined || typeof value === "boolean",
  ),
  text: kind<string>("a string", (value) => typeof value === "string"),
  dtype: kind<DType>("the name of a dtype", isDType),
  optionalDType: kind<DType | undefined>("the name of a dtype", (value) => value === undefined || isDType(value)),
  natural: kind<number>("a whole number that is not negative", isIntegerFrom(0)),
  positive: kind<number>("a positive whole number", isIntegerFrom(1)),
  int32: kind<number>(
    "a whole number of 32 bits",
    (value) => Number.isInteger(value) && Math.abs(value as number) < 2 ** 31,
  ),
  positiveNumber: kind<number>("a positive number", (value) => typeof value === "number" && value > 0),
  dim: kind<Dim>("a whole number or a symbolic size", isDim),
  naturals: listOf<number>("whole numbers that are not negative", isIntegerFrom(0)),
  optionalNaturals: kind<readonly number[] | undefined>(
    "a list of whole numbers that are not negative",
    (value) => value === undefined || (Array.isArray(value) && value.every(isIntegerFrom(0))),
  ),
  positives: listOf<number>("positive whole numbers", isIntegerFrom(1)),
  sizes: listOf<Dim>("sizes that are not negative", isSize),
  data: kind<TypedArray>("a list of values", ArrayBuffer.isView),
  opaque: <T>() => kind<Opaque<T> | null>("null", (value) => value === null || value instanceof Opaque),
  listOf: <T>(entry: AttributeKind<T>) => listOf<T>(`entries that are each ${entry.description}`, entry.accepts),
  optional: <T>(given: AttributeKind<T>) =>
    kind<T | undefined>(given.description, (value) => value === undefined || given.accepts(value)),
  oneOf: <T extends string>(...names: T[]) =>
    kind<T>(`one of ${names.join(", ")}`, (value) => names.includes(value as T)),
};

/** `attributes` with every symbolic size passed through `change`. */
export function mapDims(attributes: Attributes, change: (dim: SymbolicDim) => Dim): Attributes {
  const visit = (value: AttributeValue): AttributeValue => {
    if (value instanceof SymbolicDim) return change(value);
    return Array.isArray(value) ? value.map(visit) : value;
  };
  return Object.fromEntries(Object.entries(attributes).map(([name, value]) => [name, visit(value)]));
}

/** The symbolic sizes among `attributes`. */
export function dimsIn(attributes: Attributes): SymbolicDim[] {
  const found: SymbolicDim[] = [];
  const visit = (value: AttributeValue): void => {
    if (value instanceof SymbolicDim) found.push(value);
    else if (Array.isArray(value)) value.forEach(visit);
  };
  for (const name in attributes) visit(attributes[name]);
  return found;
}
