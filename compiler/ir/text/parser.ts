import type { TensorData } from "../../../runtime/arrays.ts";
import { type SourcePosition, TracefuseError } from "../../../runtime/errors.ts";
import type { Signature } from "../../../runtime/manifest.ts";
import type { Attributes } from "../attributes.ts";
import { GraphBuilder } from "../builder.ts";
import { isInexact, NUMBER_DTYPE } from "../dtype.ts";
import { canRepresent, elementsOf, type Scalar } from "../elements.ts";
import { type Dialect, Graph, type Origin, typesOf, type Value } from "../graph.ts";
import { markLocation } from "../marks.ts";
import { formatType, sameType, sizeOf, type TensorType } from "../types.ts";
import { verify } from "../verifier.ts";
import { parseAttributes, parseDim, parseElement, parseField, parseStructure, parseType } from "./parse-values.ts";
import { IR_VERSION } from "./printer.ts";
import { Scanner } from "./scanner.ts";

export interface ParserOptions {
  readonly dialect: Dialect;
  /** The name of the text in errors. */
  readonly file: string;
  readonly weight: (name: string, type: TensorType) => TensorData | undefined;
}

/**
 * The value of a constant as it is written. It cannot be interpreted until the type, which comes later, has been
 * parsed.
 */
type ConstantText = { readonly name: string } | { readonly values: Scalar[]; readonly splat: boolean };

const formatTypes = (types: readonly TensorType[]): string => types.map(formatType).join(", ") || "nothing";
const sameTypes = (a: readonly TensorType[], b: readonly TensorType[]): boolean =>
  a.length === b.length && a.every((type, i) => sameType(type, b[i]));

/** A parameter of `f64[]` is a JavaScript number, unless the word `tensor` follows. */
function parseParameterType(scanner: Scanner): TensorType {
  const type = parseType(scanner);
  const isNumber = type.dtype === "float64" && type.shape.length === 0 && !scanner.accept("tensor");
  return isNumber ? { dtype: NUMBER_DTYPE, shape: [] } : type;
}

/** Reads one function or region. */
class BodyParser {
  readonly builder: GraphBuilder;
  readonly #scanner: Scanner;
  readonly #options: ParserOptions;
  readonly #values = new Map<string, Value>();

  constructor(name: string, scanner: Scanner, options: ParserOptions) {
    this.builder = new GraphBuilder(name, options.dialect);
    this.#scanner = scanner;
    this.#options = options;
    scanner.list("(", ")", () => {
      const start = scanner.offset;
      const name = this.#valueName();
      scanner.expect(":");
      const type = parseParameterType(scanner);
      this.#define(name, this.builder.addParameter(type, /^\d+$/.test(name) ? undefined : name), start);
    });
  }

  /** Parses the ops and the `return`, and returns the returned values. */
  statements(): Value[] {
    while (!this.#scanner.accept("return")) this.#operation();
    return this.#uses();
  }

  #valueName(): string {
    if (!this.#scanner.accept("%")) this.#scanner.expected("a value such as %0");
    return this.#scanner.name("the name of a value");
  }

  #define(name: string, value: Value, offset: number): void {
    if (this.#values.has(name)) this.#scanner.fail(`%${name} is defined twice.`, offset);
    this.#values.set(name, value);
  }

  #uses(): Value[] {
    const scanner = this.#scanner;
    if (scanner.atLineEnd || !scanner.sees("%")) return [];
    return scanner.separated(() => {
      const start = scanner.offset;
      const name = this.#valueName();
      return this.#values.get(name) ?? scanner.fail(`%${name} is not defined before this use.`, start);
    });
  }

  #payload(): ConstantText {
    const scanner = this.#scanner;
    if (scanner.accept("@")) return { name: scanner.name("the name of a weight") };
    if (!scanner.sees("[")) return { values: [parseElement(scanner)], splat: true };
    return { values: scanner.list("[", "]", () => parseElement(scanner)), splat: false };
  }

  #constant(payload: ConstantText, type: TensorType | undefined, start: number): Attributes {
    const reject = (reason: string): never => this.#scanner.fail(reason, start);
    const { dtype, shape } = type ?? reject("A constant needs a type.");
    const size = sizeOf({ dtype, shape });
    if ("name" in payload) {
      const weight =
        this.#options.weight(payload.name, { dtype, shape }) ?? reject(`The weight @${payload.name} was not supplied.`);
      if (weight.dtype !== dtype || weight.data.length !== size) {
        reject(`The weight @${payload.name} should be ${formatType({ dtype, shape })}, but is ${formatType(weight)}.`);
      }
      return { dtype, shape, data: weight.data };
    }
    const { values, splat } = payload;
    if (!splat && values.length !== size) reject(`This constant needs ${size} values, but has ${values.length}.`);
    const outOfRange = values.find((x) => !isInexact(dtype) && !canRepresent(dtype, x));
    if (outOfRange !== undefined) reject(`${outOfRange} is not a value of ${dtype}.`);
    return { dtype, shape, data: elementsOf(dtype, isInexact(dtype) ? values.map(Number) : values) };
  }

  #origin(): Origin {
    const scanner = this.#scanner;
    const name = scanner.accept("name") ? scanner.enclosed("(", ")", () => scanner.string()) : "";
    const scope = name.slice(0, Math.max(name.lastIndexOf("/"), 0)) || undefined;
    const location = this.#location();
    if (!scanner.accept("gradient_of")) return { scope, location };
    const gradientOf = scanner.enclosed("(", ")", () => scanner.name("the name of an op"));
    return { scope, location: markLocation(location, { gradientOf }) };
  }

  #location(): Origin["location"] {
    const scanner = this.#scanner;
    if (!scanner.accept("loc")) return undefined;
    const position = scanner.enclosed("(", ")", (): SourcePosition => {
      const file = scanner.name("a file name");
      scanner.expect(":");
      const line = scanner.natural("a line");
      scanner.expect(":");
      const column = scanner.natural("a column");
      return { file, line, column };
    });
    return { position };
  }

  #operation(): void {
    const scanner = this.#scanner;
    const start = scanner.offset;
    const names = scanner.sees("%") ? scanner.separated(() => this.#valueName()) : [];
    if (names.length > 0) scanner.expect("=");
    const kindStart = scanner.offset;
    const word = scanner.match(/[a-z][\w.]*/y) ?? scanner.expected(names.length > 0 ? "an op" : 'an op or "return"');
    const { name: kind, literal } =
      this.#options.dialect(word) ?? scanner.fail(`There is no op named "${word}".`, kindStart);

    const payload = literal ? this.#payload() : undefined;
    const label: Attributes = kind === "composite" ? { name: scanner.string() } : {};
    const inputs = this.#uses();
    const listed = scanner.sees("{") ? parseAttributes(scanner) : {};
    if (names.length > 0) scanner.expect(":");
    const declared = names.length > 0 ? scanner.separated(() => parseType(scanner)) : [];
    const attributes = payload ? this.#constant(payload, declared[0], start) : { ...label, ...listed };
    const origin = this.#origin();
    const regions: Graph[] = [];
    while (scanner.accept("region")) {
      const region = new BodyParser(kind, scanner, this.#options);
      regions.push(region.builder.finalize(scanner.enclosed("{", "}", () => region.statements())));
    }

    const results = reportingAt(scanner, start, () =>
      this.builder.addOperation(kind, inputs, { attributes, regions, ...origin }),
    );
    if (names.length !== results.length || !sameTypes(typesOf(results), declared)) {
      const listing = `${names.length} of type ${formatTypes(declared)}`;
      scanner.fail(`${kind} gives ${formatTypes(typesOf(results))} here, but the text has ${listing}.`, start);
    }
    for (const [i, name] of names.entries()) this.#define(name, results[i], start);
  }
}

/** Runs `check`, and reports any `TracefuseError` from it as an error in the text at `offset`. */
function reportingAt<T>(scanner: Scanner, offset: number, check: () => T): T {
  try {
    return check();
  } catch (error) {
    if (!(error instanceof TracefuseError)) throw error;
    return scanner.fail(error.reason, offset, error.code === "limit-exceeded" ? error.code : "invalid-ir");
  }
}

function parseVersion(scanner: Scanner): void {
  if (!scanner.accept("tracefuse-ir")) scanner.expected(`the version line "tracefuse-ir ${IR_VERSION}"`);
  const start = scanner.offset;
  const version = scanner.natural("a version number");
  if (version !== IR_VERSION) {
    scanner.fail(
      `This text is IR version ${version}, but this release of tracefuse reads version ${IR_VERSION}.`,
      start,
    );
  }
}

function parseSignature(scanner: Scanner): Signature {
  const fields = scanner.list("(", ")", () => parseField(scanner, () => parseStructure(scanner)));
  scanner.expect("->");
  return { parameters: fields.map(([name, structure]) => ({ name, structure })), result: parseStructure(scanner) };
}

function parseCondition(scanner: Scanner, builder: GraphBuilder): void {
  const start = scanner.offset;
  const left = parseDim(scanner);
  const relation = (["==", ">="] as const).find((token) => scanner.accept(token)) ?? scanner.expected('"==" or ">="');
  if (!builder.sizes.assume({ left, relation, right: parseDim(scanner) })) scanner.fail("This can never hold.", start);
}

/** Reads the text that `printGraph` writes. */
export function parseGraph(text: string, options: ParserOptions): Graph {
  const scanner = new Scanner(text, options.file);
  parseVersion(scanner);
  const start = scanner.offset;
  scanner.expect("func");
  scanner.expect("@");
  const body = new BodyParser(scanner.name("the name of the function"), scanner, options);
  scanner.expect("->");
  const declared = scanner.sees("(") ? scanner.list("(", ")", () => parseType(scanner)) : [parseType(scanner)];
  const optimized = scanner.accept("optimized");
  const graph = scanner.enclosed("{", "}", () => {
    const signature = scanner.accept("signature") ? parseSignature(scanner) : undefined;
    while (scanner.accept("require")) parseCondition(scanner, body.builder);
    return new Graph({ ...body.builder.finalize(body.statements(), signature), optimized });
  });
  if (!scanner.atEnd) scanner.expected("the end of the text");
  if (!sameTypes(typesOf(graph.results), declared)) {
    scanner.fail(`@${graph.name} returns ${formatTypes(typesOf(graph.results))}, not ${formatTypes(declared)}.`, start);
  }
  reportingAt(scanner, start, () => verify(graph, options.dialect));
  return graph;
}
