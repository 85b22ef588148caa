import { formatElement, formatNumber } from "../../runtime/format.ts";
import { formatCondition } from "../ir/conditions.ts";
import { namedDim } from "../ir/dim.ts";
import type { Operation } from "../ir/graph.ts";
import { withoutFolders } from "../ir/location.ts";
import { labelOf, pathOf } from "../ir/names.ts";
import { formatAttributes, quoted } from "../ir/text/printer.ts";
import { formatType, type TensorType } from "../ir/types.ts";
import { type Buffer, DTYPE_OF, type Expr, reachable } from "../loops/expr.ts";
import type { Atom, Index, Variable } from "../loops/index-math.ts";
import { type Block, type Statement, type Store, statementRoots, storeRoots } from "../loops/routine.ts";
import { FUSION_BLOCKERS } from "./fusion/blockers.ts";
import {
  attentionFormulasOf,
  type BufferLocation,
  buffersOf,
  buffersRead,
  buffersWritten,
  factorsOf,
  isKernel,
  isLoopCondition,
  type Kernel,
  membersOf,
  type Program,
  type ProgramStep,
  statementsOf,
} from "./kernel.ts";

// Prints a program as text, for `tracefuse ir --stage kernels`. The same text identifies kernels that can share their
// code.

/** The source lines of `ops`, as `model.ts:7`. */
export function sourceLines(ops: readonly Operation[]): string[] {
  const positions = ops.flatMap((op) => (op.location?.position ? withoutFolders(op.location.position) : []));
  return [...new Set(positions.map(({ file, line }) => `${quoted(file)}:${line}`))];
}

/** The type of what `buffer` holds. Its elements lie in row-major order. */
export const bufferType = ({ values }: Program, buffer: Buffer): TensorType =>
  values.get(buffer)?.type ?? { dtype: buffer.dtype, shape: [buffer.size] };

/** The names that the `kernels` stage gives to buffers. */
const bufferNames = ({ kernels }: Program): Map<Buffer, string> =>
  new Map([...new Set(kernels.flatMap(buffersOf))].map((buffer, i) => [buffer, `b${i}`]));

/** Returns a line for each run of consecutive ops that share a source line. */
function opLines({ ops }: Kernel): string[] {
  const runs: { place: string | undefined; ops: string[] }[] = [];
  for (const op of ops) {
    const [place] = sourceLines([op]);
    if (runs.length === 0 || runs[runs.length - 1].place !== place) runs.push({ place, ops: [] });
    runs[runs.length - 1].ops.push(quoted(pathOf(op)));
  }
  return runs.map(({ place, ops: names }) => `ops${place ? ` at ${place}` : ""}: ${names.join(", ")}`);
}

/** The ops of `kernel` and the lines that they came from, on one line. */
export function describeKernel({ kind, ops }: Kernel): string {
  const lines = sourceLines(ops);
  const all = ops.map((op) => quoted(labelOf(op)));
  const labels = (kind === "routine" ? [...new Set(all)] : all).join(", ") || "copy";
  return lines.length > 0 ? `${labels} at ${lines.join(", ")}` : labels;
}

type BufferNamer = (buffer: Buffer) => string;

const parenthesized = (text: string): string => (text.includes(" ") ? `(${text})` : text);

/** Prints the loops, expressions and stores of one kernel, and names its values in the order in which it meets them. */
class KernelPrinter {
  readonly #lines: string[] = [];
  readonly #names = new Map<Expr | Variable, string>();
  readonly #kernel: Kernel;
  readonly #nameOf: BufferNamer;
  readonly #format: typeof formatElement;
  #nextNumber = 0;

  constructor(kernel: Kernel, nameOf: BufferNamer, format: typeof formatElement) {
    this.#kernel = kernel;
    this.#nameOf = nameOf;
    this.#format = format;
    for (const [i, variable] of kernel.outer.entries()) this.#names.set(variable, `i${i}`);
    for (const [i, variable] of kernel.inner.entries()) this.#names.set(variable, `r${i}`);
  }

  print(): string[] {
    const kernel = this.#kernel;
    const { outer, inner, stores } = kernel;
    this.#lines.push(`for ${this.#loops(outer) || "once"}${inner.length > 0 ? `, along ${this.#loops(inner)}` : ""}`);
    for (const statement of statementsOf(kernel)) this.#statement(statement, "  ");
    for (const [name, formula] of attentionFormulasOf(kernel))
      this.#lines.push(`  ${name} is ${this.#define([formula], "  ")}`);
    this.#define([...factorsOf(kernel), ...stores.flatMap(storeRoots)], "  ");
    return [...this.#lines, ...stores.map((store) => `  ${this.#store(store)}`)];
  }

  #loops(variables: readonly Variable[]): string {
    return variables.map((variable) => `${this.#names.get(variable)} < ${variable.extent}`).join(", ");
  }

  #atom(atom: Atom): string {
    if (atom.kind !== "quotient") return this.#names.get(atom.kind === "variable" ? atom : atom.value) as string;
    return `(${parenthesized(this.#index(atom.numerator))}/${parenthesized(`${atom.divisor}`)})`;
  }

  #index({ terms, offset }: Index): string {
    const parts = terms
      .map(({ atom, scale }) => ({ atom: this.#atom(atom), scale }))
      .sort((a, b) => (a.atom < b.atom ? -1 : 1))
      .map(({ atom, scale }) => (scale === 1 ? atom : `${parenthesized(`${scale}`)}*${atom}`));
    if (offset !== 0 || terms.length === 0) parts.push(`${offset}`);
    return parts.join(" + ").replaceAll("+ -", "- ");
  }

  #expression(expr: Expr): string {
    const kernel = this.#kernel;
    const operands = expr.operands.map((operand) => this.#names.get(operand)).join(", ");
    if (expr.op === "index") return this.#index(expr.index);
    if (expr.op === "load") {
      return `${this.#nameOf(expr.buffer)}[${this.#index(expr.index)}]${operands && ` if ${operands}`}`;
    }
    if (expr.op === "reduce") return `reduce ${expr.reducer} of ${operands}`;
    if (kernel.kind === "product" && expr === kernel.result) {
      return `reduce add of ${kernel.factors.map((factor) => this.#names.get(factor)).join(" * ")}`;
    }
    return `${"name" in expr ? expr.name : expr.op} ${operands}`.trimEnd();
  }

  #store({ buffer, index, value, condition, combine, inner }: Store): string {
    const assignment = `${this.#nameOf(buffer)}[${this.#index(index)}] ${combine ?? ""}= ${this.#names.get(value)}`;
    return `${inner ? "each: " : ""}${assignment}${condition ? ` if ${this.#names.get(condition)}` : ""}`;
  }

  /** Gives each of `exprs` a new name, and returns the names. */
  #declare(exprs: readonly Expr[], prefix: string): string {
    for (const expr of exprs) this.#names.set(expr, `${prefix}${this.#nextNumber++}`);
    return exprs.map((expr) => this.#names.get(expr)).join(", ");
  }

  /** Prints the expressions that `roots` need and that have no name yet. Returns the names of `roots`. */
  #define(roots: readonly Expr[], indent: string): string {
    for (const expr of reachable(roots, (known) => this.#names.has(known))) {
      if (this.#names.has(expr)) continue;
      if (expr.op === "constant") {
        const suffix = expr.type === "bool" ? "" : expr.type[0];
        this.#names.set(expr, this.#format(expr.value, DTYPE_OF[expr.type]) + suffix);
      } else {
        this.#lines.push(`${indent}${this.#declare([expr], "t")}: ${expr.type} = ${this.#expression(expr)}`);
      }
    }
    return roots.map((root) => this.#names.get(root)).join(", ");
  }

  #block({ statements, values }: Block, terminator: string, indent: string): void {
    for (const statement of statements) this.#statement(statement, indent);
    const yielded = this.#define(values, indent);
    this.#lines.push(`${indent}${terminator} ${yielded}`);
  }

  #statement(statement: Statement, indent: string): void {
    const deeper = `${indent}  `;
    if (statement.kind === "loop") {
      const initial = this.#define(statement.initial, indent);
      const results = this.#declare(statement.results, "s");
      this.#lines.push(`${indent}${results} = loop ${this.#declare(statement.variables, "s")} from ${initial}`);
      this.#block(statement.test, "while", deeper);
      this.#block(statement.body, "next", deeper);
    } else if (statement.kind === "branch") {
      const condition = this.#define([statement.condition], indent);
      this.#lines.push(`${indent}${this.#declare(statement.results, "s")} = if ${condition}`);
      this.#block(statement.arms[0], "give", deeper);
      this.#lines.push(`${indent}else`);
      this.#block(statement.arms[1], "give", deeper);
    } else {
      this.#define(statementRoots(statement), indent);
      if (statement.kind === "store") this.#lines.push(indent + this.#store(statement.store));
    }
  }
}

/** Returns the body of `kernel` as lines of text. Two kernels that print alike compute the same. */
function kernelLines(kernel: Kernel, nameOf: BufferNamer, format: typeof formatElement = formatElement): string[] {
  if (kernel.kind === "bundle") {
    return membersOf(kernel).flatMap((member) => [
      `${member === kernel.prologue?.kernel ? "prologue" : "part"}:`,
      ...kernelLines(member, nameOf, format).map((line) => `  ${line}`),
    ]);
  }
  if (kernel.kind === "linalg") {
    const [{ inputs, results, attributes }] = kernel.ops;
    const operands = kernel.operands.map((buffer, i) => `${nameOf(buffer)}: ${formatType(inputs[i].type)}`);
    const targets = kernel.results.map(
      (buffer, i) => `${kernel.isResultUsed[i] ? nameOf(buffer) : "_"}: ${formatType(results[i].type)}`,
    );
    return [`${targets.join(", ")} = call ${operands.join(", ")} ${formatAttributes(attributes)}`];
  }
  return new KernelPrinter(kernel, nameOf, format).print();
}

/** Text that is equal for two kernels that can share their code, given their buffers in the order of `buffersOf`. */
export function kernelKey(kernel: Kernel, locations: Program["locations"]): string {
  const buffers = buffersOf(kernel);
  const traits = buffers.map(
    (buffer) => `${buffer.dtype} ${locations.get(buffer)?.kind === "constant" && buffer.size}`,
  );
  const kinds = membersOf(kernel).map((member) =>
    member.kind === "product" ? `product ${member.factorsFitInt16} ${member.quantizedFactor?.allowsInt8}` : member.kind,
  );
  if (kernel.kind === "bundle") kinds.push(`bundle ${kernel.prologue?.storesRows}`);
  const lines = kernelLines(kernel, (buffer) => `b${buffers.indexOf(buffer)}`, formatNumber);
  return [...kinds, ...traits, ...lines].join("\n");
}

/** Returns the text of the `kernels` stage. `scheduleOf` describes how the target runs a kernel. */
export function printProgram(program: Program, scheduleOf: (kernel: Kernel) => string): string {
  const { manifest, steps, kernels, locations, slots } = program;
  const locationText = (location: BufferLocation | undefined): string => {
    if (location?.kind === "input" || location?.kind === "output") {
      return `${location.kind} ${quoted(manifest[`${location.kind}s`][location.index].name)}`;
    }
    return location?.kind === "slot" ? `slot ${location.index}` : `${location?.kind}`;
  };
  const names = bufferNames(program);
  const nameOf = (buffer: Buffer): string => names.get(buffer) ?? locationText(locations.get(buffer));
  const numbers = new Map(kernels.map((kernel, i) => [kernel, i]));
  const typed = (buffer: Buffer): string => `${nameOf(buffer)}: ${formatType(bufferType(program, buffer))}`;
  /** The latest kernel so far that writes each buffer. */
  const writers = new Map<Buffer, Kernel>();
  const accessLines = (kernel: Kernel): string[] => {
    const read = buffersRead(kernel);
    const written = buffersWritten(kernel);
    const blockers = read.flatMap((buffer) => {
      const writer = writers.get(buffer);
      if (!writer || locations.get(buffer)?.kind === "status") return [];
      const why = kernel.blockers?.get(buffer) ?? FUSION_BLOCKERS.control;
      return `not fused with kernel ${numbers.get(writer)}, which writes ${nameOf(buffer)}: ${why}`;
    });
    for (const buffer of written) writers.set(buffer, kernel);
    return [
      `reads: ${read.map(typed).join(", ") || "nothing"}`,
      `writes: ${written.map(typed).join(", ")}`,
      ...blockers,
    ];
  };
  const nested = (heading: string, inside: readonly ProgramStep[]): string[] => [
    "",
    heading,
    ...inside.flatMap(stepLines).map((line) => line && `  ${line}`),
  ];
  const stepLines = (step: ProgramStep): string[] => {
    if (isKernel(step)) {
      const body = [
        ...opLines(step),
        ...accessLines(step),
        `schedule: ${scheduleOf(step)}`,
        ...kernelLines(step, nameOf),
      ];
      return ["", `kernel ${numbers.get(step)}: ${describeKernel(step)}`, ...body.map((line) => `  ${line}`)];
    }
    if (step.control === "stage") {
      const bindings = step.values.map((value, i) => `  bind ${namedDim(step.sizes[i])} = ${nameOf(value)}`);
      return ["", "stage:", ...bindings, ...step.conditions.map((own) => `  require ${formatCondition(own)}`)];
    }
    if (step.control === "branch")
      return step.branches.flatMap((branch, i) => nested(`case ${i} of ${nameOf(step.index)}:`, branch));
    const { repeats, body } = step;
    if (!isLoopCondition(repeats)) return nested(`repeat ${repeats} times:`, body);
    return [...nested("loop:", repeats.steps), ...nested(`and if ${nameOf(repeats.flag)}, go on with:`, body)];
  };
  const lines = [
    `program @${quoted(manifest.name)}`,
    ...slots.map((bytes, i) => `  slot ${i}: ${bytes} bytes`),
    ...[...names.keys()].map((buffer) => `  ${typed(buffer)}, ${locationText(locations.get(buffer))}`),
    ...steps.flatMap(stepLines),
  ];
  return `${lines.join("\n")}\n`;
}
