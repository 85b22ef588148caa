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
  type BufferLocation,
  buffersOf,
  buffersRead,
  buffersWritten,
  factorsOf,
  formulasOf,
  isCondition,
  isKernel,
  type Kernel,
  membersOf,
  type Program,
  type ProgramStep,
  statementsOf,
} from "./kernel.ts";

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

/** A line for each run of ops that share a source line. */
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

/** The loops, values and stores of `kernel`. Two kernels that print alike do the same. */
function kernelLines(
  kernel: Kernel,
  nameOf: (buffer: Buffer) => string,
  format: typeof formatElement = formatElement,
): string[] {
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
      (buffer, i) => `${kernel.wanted[i] ? nameOf(buffer) : "_"}: ${formatType(results[i].type)}`,
    );
    return [`${targets.join(", ")} = call ${operands.join(", ")} ${formatAttributes(attributes)}`];
  }
  const { outer, inner, stores } = kernel;
  const names = new Map<Expr | Variable, string>([
    ...outer.map((variable, i) => [variable, `i${i}`] as const),
    ...inner.map((variable, i) => [variable, `r${i}`] as const),
  ]);
  const grouped = (text: string): string => (text.includes(" ") ? `(${text})` : text);
  const atomText = (atom: Atom): string =>
    atom.kind === "quotient"
      ? `(${grouped(indexText(atom.numerator))}/${grouped(`${atom.divisor}`)})`
      : (names.get(atom.kind === "variable" ? atom : atom.value) as string);
  const indexText = ({ terms, offset }: Index): string => {
    const parts = terms.map(({ atom, scale }) => ({
      atom: atomText(atom),
      scale: scale === 1 ? "" : `${grouped(`${scale}`)}*`,
    }));
    const texts = parts.sort((a, b) => (a.atom < b.atom ? -1 : 1)).map(({ atom, scale }) => scale + atom);
    return [...texts, ...(offset !== 0 || terms.length === 0 ? [`${offset}`] : [])].join(" + ").replaceAll("+ -", "- ");
  };
  const loops = (variables: readonly Variable[]): string =>
    variables.map((variable) => `${names.get(variable)} < ${variable.extent}`).join(", ");
  const definition = (expr: Expr): string => {
    const operands = expr.operands.map((operand) => names.get(operand)).join(", ");
    if (expr.op === "index") return indexText(expr.index);
    if (expr.op === "load") return `${nameOf(expr.buffer)}[${indexText(expr.index)}]${operands && ` if ${operands}`}`;
    if (expr.op === "reduce") return `reduce ${expr.reducer} of ${operands}`;
    if (kernel.kind === "product" && expr === kernel.result)
      return `reduce add of ${kernel.factors.map((factor) => names.get(factor)).join(" * ")}`;
    return `${"name" in expr ? expr.name : expr.op} ${operands}`.trimEnd();
  };
  const storeText = ({ buffer, index, value, condition, combine, inner: inside }: Store): string => {
    const target = `${nameOf(buffer)}[${indexText(index)}] ${combine ?? ""}= ${names.get(value)}`;
    return `${inside ? "each: " : ""}${target}${condition ? ` if ${names.get(condition)}` : ""}`;
  };

  const lines = [`for ${loops(outer) || "once"}${inner.length > 0 ? `, along ${loops(inner)}` : ""}`];
  let count = 0;
  const declare = (exprs: readonly Expr[], stem: string): string =>
    exprs.map((expr) => names.set(expr, `${stem}${count++}`).get(expr)).join(", ");
  /** Defines what `roots` need, and gives their names. */
  const define = (roots: readonly Expr[], indent: string): string => {
    for (const expr of reachable(roots, (known) => names.has(known))) {
      if (names.has(expr)) continue;
      if (expr.op === "constant")
        names.set(expr, `${format(expr.value, DTYPE_OF[expr.type])}${expr.type === "bool" ? "" : expr.type[0]}`);
      else lines.push(`${indent}${declare([expr], "t")}: ${expr.type} = ${definition(expr)}`);
    }
    return roots.map((root) => names.get(root)).join(", ");
  };
  const print = (statements: readonly Statement[], indent: string): void => {
    const block = (heading: string, { statements: inside, values }: Block, ending: string): void => {
      if (heading) lines.push(indent + heading);
      print(inside, `${indent}  `);
      const yielded = define(values, `${indent}  `);
      lines.push(`${indent}  ${ending} ${yielded}`);
    };
    for (const statement of statements) {
      if (statement.kind === "loop") {
        const initial = define(statement.initial, indent);
        block(
          `${declare(statement.results, "s")} = loop ${declare(statement.variables, "s")} from ${initial}`,
          statement.test,
          "while",
        );
        block("", statement.body, "next");
      } else if (statement.kind === "branch") {
        const condition = define([statement.condition], indent);
        block(`${declare(statement.results, "s")} = if ${condition}`, statement.arms[0], "give");
        block("else", statement.arms[1], "give");
      } else {
        define(statementRoots(statement), indent);
        if (statement.kind === "store") lines.push(indent + storeText(statement.store));
      }
    }
  };
  print(statementsOf(kernel), "  ");
  for (const [name, formula] of formulasOf(kernel)) lines.push(`  ${name} is ${define([formula], "  ")}`);
  define([...factorsOf(kernel), ...stores.flatMap(storeRoots)], "  ");
  return [...lines, ...stores.map((store) => `  ${storeText(store)}`)];
}

/** Text that is equal for two kernels that can share their code, given their buffers in the order of `buffersOf`. */
export function kernelKey(kernel: Kernel, locations: Program["locations"]): string {
  const buffers = buffersOf(kernel);
  const traits = buffers.map(
    (buffer) => `${buffer.dtype} ${locations.get(buffer)?.kind === "constant" && buffer.size}`,
  );
  const kinds = membersOf(kernel).map((member) =>
    member.kind === "product" ? `product ${member.shortFactors} ${member.quantizedFactor?.allowsInt8}` : member.kind,
  );
  if (kernel.kind === "bundle") kinds.push(`bundle ${kernel.prologue?.storesRows}`);
  return [...kinds, ...traits, ...kernelLines(kernel, (buffer) => `b${buffers.indexOf(buffer)}`, formatNumber)].join(
    "\n",
  );
}

/** The `kernels` stage. `scheduleOf` says how the target runs a kernel. */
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
  const traffic = (kernel: Kernel): string[] => {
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
      const body = [...opLines(step), ...traffic(step), `schedule: ${scheduleOf(step)}`, ...kernelLines(step, nameOf)];
      return ["", `kernel ${numbers.get(step)}: ${describeKernel(step)}`, ...body.map((line) => `  ${line}`)];
    }
    if (step.control === "stage") {
      const bindings = step.values.map((value, i) => `  bind ${namedDim(step.sizes[i])} = ${nameOf(value)}`);
      return ["", "stage:", ...bindings, ...step.conditions.map((own) => `  require ${formatCondition(own)}`)];
    }
    if (step.control === "branch")
      return step.branches.flatMap((branch, i) => nested(`case ${i} of ${nameOf(step.index)}:`, branch));
    const { repeats, body } = step;
    if (!isCondition(repeats)) return nested(`repeat ${repeats} times:`, body);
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
