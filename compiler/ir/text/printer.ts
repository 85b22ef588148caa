import type { TensorData, TypedArray } from "../../../runtime/arrays.ts";
import { formatElement, formatNumber } from "../../../runtime/format.ts";
import type { Signature, Structure } from "../../../runtime/manifest.ts";
import type { Attributes, AttributeValue } from "../attributes.ts";
import { formatCondition } from "../conditions.ts";
import type { Graph, Operation, Value } from "../graph.ts";
import { withoutFolders } from "../location.ts";
import { NameSupply, pathOf } from "../names.ts";
import { allOperations } from "../operations.ts";
import { flatSignature } from "../signature.ts";
import { formatType, type TensorType } from "../types.ts";

export const IR_VERSION = 1;

/** A constant with more elements than this is printed as a name, such as `@weights.0`. */
export const INLINE_LIMIT = 1024;

/** Leaves a plain word as it is, and quotes anything else as a JSON string. */
export const quoted = (text: string): string => (/^[\w.]+$/.test(text) ? text : JSON.stringify(text));

function formatAttribute(value: AttributeValue): string {
  if (Array.isArray(value)) return `[${value.map(formatAttribute).join(", ")}]`;
  if (typeof value === "string") return JSON.stringify(value);
  return typeof value === "number" ? formatNumber(value) : String(value);
}

/** `{axis = 1}`, or nothing. */
export function formatAttributes(attributes: Attributes): string {
  const entries = Object.entries(attributes).map(([name, value]) => `${quoted(name)} = ${formatAttribute(value)}`);
  return entries.length > 0 ? `{${entries.join(", ")}}` : "";
}

/** As the type of a parameter, a bare `f64[]` stands for a JavaScript number. */
const formatParameterType = (type: TensorType): string =>
  formatType(type) + (type.dtype === "float64" && type.shape.length === 0 ? " tensor" : "");

function formatStructure(structure: Structure): string {
  if (structure === null || typeof structure === "number") return String(structure);
  if (Array.isArray(structure)) return `[${structure.map(formatStructure).join(", ")}]`;
  const fields = Object.entries(structure).map(([key, child]) => `${quoted(key)} = ${formatStructure(child)}`);
  return `{${fields.join(", ")}}`;
}

function formatSignature({ parameters, result }: Signature): string {
  const list = parameters.map(({ name, structure }) => `${quoted(name)} = ${formatStructure(structure)}`);
  return `signature(${list.join(", ")}) -> ${formatStructure(result)}`;
}

/** The large constants of `graph`, by their data. */
export function namedConstants(graph: Graph): Map<TypedArray, { name: string; tensor: TensorData }> {
  const named = new Map<TypedArray, { name: string; tensor: TensorData }>();
  for (const { traits, attributes } of allOperations(graph)) {
    const tensor = attributes as unknown as TensorData;
    if (!traits.literal || tensor.data.length <= INLINE_LIMIT || named.has(tensor.data)) continue;
    named.set(tensor.data, { name: `weights.${named.size}`, tensor });
  }
  return named;
}

class Printer {
  readonly #lines: string[] = [];
  readonly #values = new Map<Value, string>();
  readonly #valueNames = new NameSupply();
  readonly #opNames = new NameSupply();
  readonly #constants: ReturnType<typeof namedConstants>;
  #temporaries = 0;

  constructor(graph: Graph) {
    this.#constants = namedConstants(graph);
    const results = graph.results.map((result) => formatType(result.type)).join(", ");
    const returns = graph.results.length === 1 ? results : `(${results})`;
    const header = `func @${quoted(graph.name)}${this.#parameters(graph)} -> ${returns}`;
    this.#lines.push(`tracefuse-ir ${IR_VERSION}`, `${header}${graph.optimized ? " optimized" : ""} {`);
    const signature = graph.signature && formatSignature(graph.signature);
    if (signature && signature !== formatSignature(flatSignature(graph))) this.#lines.push(`  ${signature}`);
    for (const condition of graph.conditions) this.#lines.push(`  require ${formatCondition(condition)}`);
    this.#body(graph, "");
  }

  get text(): string {
    return `${this.#lines.join("\n")}\n`;
  }

  #define(value: Value): string {
    const name = `%${quoted(this.#valueNames.take(value.name ?? String(this.#temporaries++)))}`;
    this.#values.set(value, name);
    return name;
  }

  #uses(values: readonly Value[]): string {
    return values.map((value) => this.#values.get(value)).join(", ");
  }

  #parameters(graph: Graph): string {
    return `(${graph.parameters.map((value) => `${this.#define(value)}: ${formatParameterType(value.type)}`).join(", ")})`;
  }

  #body(graph: Graph, indent: string): void {
    for (const op of graph.operations) this.#operation(op, `${indent}  `);
    this.#lines.push(`${indent}  return ${this.#uses(graph.results)}`.trimEnd(), `${indent}}`);
  }

  #operands(op: Operation): string[] {
    if (op.traits.literal) {
      const { dtype, shape, data } = op.attributes as unknown as TensorData;
      const named = this.#constants.get(data);
      if (named) return [`@${named.name}`];
      const values = Array.from(data, (value) => formatElement(value, dtype)).join(", ");
      const isScalarOrSplat = data.length === 1 && (shape.length === 0 || shape.some((size) => size !== 1));
      return [isScalarOrSplat ? values : `[${values}]`];
    }
    if (op.kind !== "composite") return [this.#uses(op.inputs), formatAttributes(op.attributes)];
    const { name, ...rest } = op.attributes;
    return [JSON.stringify(name), this.#uses(op.inputs), formatAttributes(rest)];
  }

  #operation(op: Operation, indent: string): void {
    const name = this.#opNames.take(pathOf(op));
    const position = op.location?.position && withoutFolders(op.location.position);
    const gradientOf = op.location?.marks?.gradientOf;
    const results = op.results.map((result) => this.#define(result)).join(", ");
    const parts = [
      results && `${results} =`,
      op.kind,
      ...this.#operands(op),
      results && `: ${op.results.map((result) => formatType(result.type)).join(", ")}`,
      op.scope && `name(${JSON.stringify(name)})`,
      position && `loc(${quoted(position.file)}:${position.line}:${position.column})`,
      gradientOf && `gradient_of(${quoted(gradientOf)})`,
    ];
    this.#lines.push(indent + parts.filter(Boolean).join(" "));
    for (const region of op.regions) {
      this.#lines.push(`${indent}  region${this.#parameters(region)} {`);
      this.#body(region, `${indent}  `);
    }
  }
}

/** The IR text of `graph`. `docs/reference/ir.md` has the grammar. */
export const printGraph = (graph: Graph): string => new Printer(graph).text;
