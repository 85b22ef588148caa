import type { Size, SizeOperator, Structure } from "../../../runtime/manifest.ts";
import type { Attributes, AttributeValue } from "../attributes.ts";
import { addDims, DIM_FUNCTIONS, type Dim, type DimFunction, formulaDim, mulDims, namedDim, subDims } from "../dim.ts";
import { DTYPE_NAMES, DTYPES } from "../dtype.ts";
import type { Scalar } from "../elements.ts";
import type { TensorType } from "../types.ts";
import type { Scanner } from "./scanner.ts";

// Parses the small pieces of IR text: sizes, types, elements of constants, attributes and signatures.

// Not followed by an operator, which would make it the start of a symbolic size.
const NUMBER = /-?(?:Infinity|NaN|\d+(?:\.\d*)?(?:e[+-]?\d+)?)(?![\w.]|[ \t]*[*+-])/iy;
// An integer so long that a JavaScript number might round it. It is parsed as a `bigint`.
const LONG_INTEGER = /-?\d{16,19}(?![\w.])/y;

const FORMULA_OPERANDS: Record<SizeOperator, 1 | 2> = {
  add: 2,
  mul: 2,
  div: 2,
  floordiv: 2,
  min: 2,
  max: 2,
  pow: 2,
  int: 1,
  abs: 1,
  sign: 1,
  floor: 1,
  ceil: 1,
  trunc: 1,
  sqrt: 1,
  log: 1,
  exp: 1,
  fround: 1,
};

/** The operands of `operator` in a formula, with their brackets. */
function parseOperands(scanner: Scanner, operator: string): [Size, Size?] {
  if (!Object.hasOwn(FORMULA_OPERANDS, operator)) scanner.fail(`A size has no function named ${operator}.`);
  const count = FORMULA_OPERANDS[operator as SizeOperator];
  const operands = scanner.list("(", ")", () => parseFormula(scanner));
  if (operands.length !== count) scanner.fail(`${operator} takes ${count === 1 ? "one operand" : "two operands"}.`);
  return operands as [Size, Size?];
}

function parseFormula(scanner: Scanner): Size {
  if (scanner.accept("$")) return scanner.string();
  const number = acceptNumber(scanner);
  if (number !== undefined)
    return Number.isFinite(number) ? number : scanner.fail("A number in a size must be finite.");
  const name = scanner.match(/[A-Za-z_]\w*/y) ?? scanner.expected("a size");
  return scanner.sees("(") ? [name as SizeOperator, ...parseOperands(scanner, name)] : name;
}

function parseFactor(scanner: Scanner): Dim {
  if (scanner.accept("$")) return namedDim(scanner.string());
  const name = scanner.match(/[A-Za-z_]\w*/y);
  if (name === undefined) return scanner.natural("a size");
  if (name === "int" && scanner.sees("(")) return formulaDim(parseOperands(scanner, name)[0]);
  if (!Object.hasOwn(DIM_FUNCTIONS, name)) return namedDim(name);
  const operands = scanner.list("(", ")", () => parseDim(scanner));
  if (operands.length !== 2 || (name === "floordiv" && operands[1] === 0)) {
    scanner.fail(`${name} takes two sizes${name === "floordiv" ? ", the second not zero" : ""}.`);
  }
  return DIM_FUNCTIONS[name as DimFunction](operands[0], operands[1]);
}

function parseTerm(scanner: Scanner): Dim {
  let term = parseFactor(scanner);
  while (scanner.accept("*")) term = mulDims(term, parseFactor(scanner));
  return term;
}

export function parseDim(scanner: Scanner): Dim {
  let dim = scanner.accept("-") ? subDims(0, parseTerm(scanner)) : parseTerm(scanner);
  for (;;) {
    if (scanner.accept("+")) dim = addDims(dim, parseTerm(scanner));
    else if (scanner.accept("-")) dim = subDims(dim, parseTerm(scanner));
    else return dim;
  }
}

export function parseType(scanner: Scanner): TensorType {
  const start = scanner.offset;
  const dtype =
    DTYPE_NAMES.find((name) => scanner.accept(DTYPES[name].short)) ?? scanner.expected("a type such as f32[2, 3]");
  const shape = scanner.list("[", "]", () => parseDim(scanner));
  if (shape.some((size) => typeof size === "number" && size < 0)) scanner.fail("A size cannot be negative.", start);
  return { dtype, shape };
}

function acceptNumber(scanner: Scanner): number | undefined {
  const text = scanner.match(NUMBER);
  return text === undefined ? undefined : Number(text);
}

/** One value of a constant. */
export function parseElement(scanner: Scanner): Scalar {
  const long = scanner.match(LONG_INTEGER);
  if (long !== undefined) return BigInt(long);
  if (scanner.accept("true")) return 1;
  return scanner.accept("false") ? 0 : (acceptNumber(scanner) ?? scanner.expected("a number"));
}

/** `name = value`, where the value is read by `value`. */
export function parseField<T>(scanner: Scanner, value: () => T): [string, T] {
  const name = scanner.name("a name");
  scanner.expect("=");
  return [name, value()];
}

const parseRecord = <T>(scanner: Scanner, value: () => T): Record<string, T> =>
  Object.fromEntries(scanner.list("{", "}", () => parseField(scanner, value)));

function parseAttribute(scanner: Scanner): AttributeValue {
  if (scanner.sees("[")) return scanner.list("[", "]", () => parseAttribute(scanner));
  if (scanner.sees('"')) return scanner.string();
  for (const word of [true, false, null]) if (scanner.accept(String(word))) return word;
  return acceptNumber(scanner) ?? parseDim(scanner);
}

export const parseAttributes = (scanner: Scanner): Attributes => parseRecord(scanner, () => parseAttribute(scanner));

export function parseStructure(scanner: Scanner): Structure {
  if (scanner.sees("[")) return scanner.list("[", "]", () => parseStructure(scanner));
  if (scanner.sees("{")) return parseRecord(scanner, () => parseStructure(scanner));
  return scanner.accept("null") ? null : scanner.natural("the position of a value, a list or an object");
}
