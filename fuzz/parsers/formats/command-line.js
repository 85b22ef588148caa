import { join } from "node:path";
import { runCommandLine } from "../../../dist/cli/program.js";
import { TracefuseError } from "../../../dist/runtime/errors.js";
import { fixture } from "../fixtures.js";
import { mutateText, textMutator, textOf } from "../mutate/text.js";
import { assertThat } from "../oracle.js";
import { sumModel } from "./onnx.js";

// A value that the command line parses is a file named after its flag. No flag that names a file to write is among them.

const COMMANDS = [
  ["--shard", ["export", "--to=stablehlo", "--out=out.mlir"]],
  ["--carry", ["compile", "--out=out"]],
  ["--input", ["run", "--json"]],
  ["--", ["ir"]],
];

const VALUES = [
  { "--spec": "a=float32[batch, 2]", "--dim": "batch=3" },
  { "--spec": "b=float32['rows',2]", "--output": "sum" },
  { "--dim": "n=4", "--threads": "2", "--timeout": "2000", "--function": "run" },
  { "--const": "a=[[1, 2], [3, 4.5]]", "--dim": "n=2" },
  { "--const": 'b={"dtype": "float32", "shape": [1, 2], "data": [1, 2]}' },
  { "--shard": "a=0", "--devices": "2", "--dim": "n=4" },
  { "--carry": "sum=a", "--dim": "n=2" },
  { "--input": "a=[[1, 2]]", "--const": "b=[[3, -4e2]]" },
];
const FLAG_WORDS = ["a", "b", "n", "sum", "number", "int64", "bool", "complex64", "true", "=", ".", ":", "[]"];

/** The exit status of a command, and what it wrote to stderr. */
async function runQuietly(args) {
  const { write } = process.stderr;
  let text = "";
  process.stderr.write = (more) => (text += more);
  try {
    return [await runCommandLine(args), text];
  } finally {
    process.stderr.write = write;
  }
}

export const flags = {
  count: 100,
  onDisk: true,
  seeds: () => VALUES,
  mutate(values, choices) {
    const chosen = choices.pick(Object.keys(values));
    const changed = Object.entries({ ...values, [chosen]: mutateText(values[chosen], choices, FLAG_WORDS) });
    return {
      ...Object.fromEntries(changed.map(([flag, text]) => [flag, Buffer.from(text)])),
      "model.onnx": sumModel(),
    };
  },
  async read(input, folder) {
    const given = Object.keys(input).filter((name) => name.startsWith("--"));
    const [, command] = COMMANDS.find(([mark]) => given.some((flag) => flag.startsWith(mark)));
    // No shell can pass a zero byte.
    const args = given.map((flag) => `${flag}=${textOf(input[flag]).replaceAll("\0", "")}`);
    const [status, stderr] = await runQuietly([...command, join(folder, "model.onnx"), ...args]);
    assertThat(!stderr.includes("a fault of its own"), stderr.replace(/^.*\n/, ""));
    if (status !== 0) throw new TracefuseError("usage", stderr);
  },
};

const TYPES = `import { grad, jit, type Tensor } from "tracefuse";
type Rows<N extends number | string> = Tensor<"float32", [N, 3]>;
interface Layer { w: Rows<4>; b?: Tensor<"int32", []>; next: null }
/** A comment. @param x The rows. */
export function f(layers: readonly [Layer, Layer], x: Rows<"batch">, rate: number, mode: "a" = "a"): { y: Rows<"batch"> } {}
export const g = jit(grad(<T extends Rows<2>>({ w }: Record<"w", T> & { on: true }, steps = 3) => w));
`;
const TYPE_WORDS = [
  "Tensor",
  "any",
  "never",
  "unknown",
  "Partial",
  "Array",
  "keyof",
  "typeof",
  "bigint",
  "|",
  "&",
  "?",
  "...",
  "[]",
];

export const signatures = {
  count: 10,
  onDisk: true,
  seeds: () => [TYPES, TYPES, textOf(fixture("fixtures/cli/fit.ts")), textOf(fixture("fixtures/cli/layers.ts"))],
  mutate: textMutator("model.ts", TYPE_WORDS),
  /** Reads every export's signature, and makes its arguments. The mutated code is never run. */
  async read(input, folder) {
    // These load ts-morph, which the other parsers should not wait for.
    const { openProgram } = await import("../../../dist/cli/model/module/program.js");
    const { transpile } = await import("../../../dist/cli/model/module/syntax.js");
    const { readDeclaration } = await import("../../../dist/cli/model/module/signatures.js");
    const { ArgumentBuilder } = await import("../../../dist/cli/model/arguments.js");
    const { ConstantBindings } = await import("../../../dist/cli/constants/bindings.js");
    const file = join(folder, "model.ts");
    const source = openProgram(file);
    transpile(file, textOf(input["model.ts"]));
    const builder = new ArgumentBuilder({ fixed: await ConstantBindings.open({}), dims: new Map(), specs: new Map() });
    // A file with neither imports nor exports has no symbol.
    for (const name of source.entry.symbol?.exports?.keys() ?? []) builder.build(name, readDeclaration(source, name));
  },
};
