// Declares the commands and their flags. The code of a command is imported only when it runs, so that --help does not
// wait for Binaryen or ts-morph to load.

import { createRequire } from "node:module";
import { Command, CommanderError, Option } from "commander";
import { QUANTIZATIONS, TARGETS } from "../compiler/options.ts";
import type { DumpStage } from "../compiler/stages.ts";
import { DumpFolder } from "./files/dump-folder.ts";
import { trackReads } from "./files/reads.ts";
import { WRITERS } from "./files/writers.ts";
import {
  collectCarries,
  collectConsts,
  collectDims,
  collectInputs,
  collectNames,
  collectShards,
  collectSpecs,
  collectWeights,
  parseDevices,
  parseThreads,
  parseTimeout,
} from "./flags/parsers.ts";
import { EXIT_STATUS, report } from "./report.ts";

type Job = () => Promise<void>;
type ChooseJob = (job: Job) => void;

const IR_FORMATS = ["text", "dot", "html"];
const STAGE_NAMES: readonly DumpStage[] = ["traced", "optimized", "kernels", "wat", "wgsl"];

const dumpOption = (): Option =>
  new Option("--dump <dir>", "write the IR after each pass to numbered files").argParser((dir) => new DumpFolder(dir));

const quantizeOption = (): Option =>
  new Option("--quantize <type>", "round the large weights, and print the error").choices(QUANTIZATIONS);

function withModelFlags(command: Command): Command {
  return command
    .argument(
      "<model>",
      "a .ts, .mts, .js or .mjs module, an .onnx file, a TensorFlow .pb or SavedModel, or an .ir text",
    )
    .option("--function <name>", "the exported function, or the signature of a SavedModel, to use", collectNames)
    .option("--output <name>", "a tensor of an imported graph to give as a result", collectNames)
    .option("--dim <name=size>", "fix a named size, as in batch=1", collectDims)
    .option("--spec <path=type>", "declare a parameter, as in 'x=float32[batch,784]' or lr=number", collectSpecs)
    .option("--weights <param=file>", "fix a parameter, or a tree of them, to a file or a checkpoint", collectWeights)
    .option("--const <name=value>", "fix a parameter to a number, a boolean, a JSON list or a file", collectConsts)
    .addOption(new Option("--target <target>", "where the model runs (default: wasm)").choices(TARGETS))
    .option("--threads <n>", "share large kernels among this many threads, on wasm (default: 1)", parseThreads)
    .option("--fast-math", "allow rewrites that may round differently, or lose a NaN")
    .option("--remove-checks", "drop every check, assertion and print")
    .addOption(dumpOption())
    .option("--deterministic", "give the same bits on every host, by leaving out relaxed SIMD")
    .option("--timeout <ms>", "stop a call that is still in a loop after this many milliseconds", parseTimeout)
    .option("--print-outputs", "print the results of every kernel")
    .option("--check-input-numerics", "fail when a kernel reads a NaN or an infinity")
    .option("--check-output-numerics", "fail when a kernel writes a NaN or an infinity")
    .option("--find-nan", "fail at the first op that makes a NaN, and say where and from what")
    .option("--disable-constant-folding", "leave ops on constants to run time");
}

function defineCompile(program: Command, choose: ChooseJob, isBuild: boolean): void {
  withModelFlags(program.command("compile"))
    .description("write a standalone module with one method for each exported function")
    .requiredOption("--out <dir>", "the folder to write to")
    .option("--inline", "put the wasm and the weights inside the .js file")
    .option("--carry <out=in>", "in a prepared call, keep an output as the next run's input", collectCarries)
    .option("--grow <size>", "with --carry, the named size along which state grows from run to run", collectNames)
    .addOption(quantizeOption())
    .option("--input <name=file>", "with --quantize, an input to measure the error on (default: random)", collectInputs)
    .option("--watch", "compile again whenever the model, or a file that it reads, changes")
    .action((model, flags) =>
      choose(async () =>
        flags.watch && !isBuild
          ? (await import("./commands/watch.ts")).watch(model, flags, program.args)
          : (await import("./commands/compile.ts")).compile(model, flags),
      ),
    );
}

function defineRun(program: Command, choose: ChooseJob): void {
  withModelFlags(program.command("run"))
    .description("compile a function and run it once")
    .option(
      "--input <name=file>",
      "an input, as in x=x.npy, x=x.csv or lr=0.1; or a file of them, as in all.npz",
      collectInputs,
    )
    .option("--out <file>", "write the results to a .npy, .npz or .safetensors file")
    .option("--json", "print the results as JSON")
    .addOption(quantizeOption())
    .action((model, flags) => choose(async () => (await import("./commands/run.ts")).run(model, flags)));
}

function defineIr(program: Command, choose: ChooseJob): void {
  const stage = new Option("--stage <stage>", "how far to compile (default: traced; optimized with --remove-checks)");
  withModelFlags(program.command("ir"))
    .description("show a function at one stage of the compiler")
    .addOption(stage.choices(STAGE_NAMES))
    .option("--diff", "show what each pass changed, and which patterns fired")
    .addOption(new Option("--format <format>", "text, a Graphviz graph, or a page to explore").choices(IR_FORMATS))
    .option("--out <file>", "write the text to a file")
    .action((model, flags) => choose(async () => (await import("./commands/ir.ts")).ir(model, flags)));
}

function defineOpt(program: Command, choose: ChooseJob): void {
  program
    .command("opt")
    .description("run named passes or patterns on IR text")
    .argument("[file]", "an .ir text")
    .option("--passes <a,b>", "the passes and patterns to run, in order", collectNames)
    .option("--list", "list the passes and patterns (the default without --passes)")
    .option("--diff", "show what each pass changed, in place of the result")
    .option("--out <file>", "write the result to a file")
    .option("--dim <name=size>", "fix a named size, as in batch=1", collectDims)
    .addOption(dumpOption())
    .action((file, flags) => choose(async () => (await import("./commands/opt.ts")).opt(file, flags)));
}

function defineBench(program: Command, choose: ChooseJob): void {
  withModelFlags(program.command("bench"))
    .description("time a function, and each of its kernels")
    .option("--input <name=file>", "an input, as in x=x.npy or lr=0.1 (default: seeded random values)", collectInputs)
    .option("--profile", "time each kernel too")
    .option("--json", "print the figures as JSON")
    .action((model, flags) => choose(async () => (await import("./commands/bench.ts")).bench(model, flags)));
}

function defineExport(program: Command, choose: ChooseJob): void {
  const format = new Option("--to <format>", "the format to write").choices(Object.keys(WRITERS));
  withModelFlags(program.command("export"))
    .description("write a function for another engine")
    .addOption(format.makeOptionMandatory())
    .option("--shard <input=axis>", "for stablehlo, split an input over the devices, as in pixels=0", collectShards)
    .option("--devices <count>", "the number of devices for --shard", parseDevices)
    .requiredOption("--out <file>", "the file to write")
    .action((model, flags) => choose(async () => (await import("./commands/export.ts")).exportModel(model, flags)));
}

function defineInspect(program: Command, choose: ChooseJob): void {
  program
    .command("inspect")
    .description("list the tensors of an array file or a checkpoint, or the inputs, outputs and weights of a model")
    .argument("<file>", "a .npy, .npz, .safetensors, .json or .csv file, a TensorFlow checkpoint, or a model")
    .option("--tensor <name>", "show one tensor's values, range and count of NaNs")
    .option("--json", "print the same as JSON")
    .option("--function <name>", "of a model, the function to show", collectNames)
    .option("--spec <path=type>", "of a model, declare a parameter", collectSpecs)
    .action((file, flags) => choose(async () => (await import("./commands/inspect.ts")).inspect(file, flags)));
}

/**
 * Returns the commander `program`. After parsing, `chosen()` returns the job to run. A job runs outside commander,
 * because commander's stack frames would be mistaken for the user's code when an error is located.
 *
 * `isBuild` is set in the child process of a watcher, which ignores `--watch` and lets its parent print the errors.
 */
export function defineCommands({ isBuild = false } = {}): { program: Command; chosen(): Job | undefined } {
  let job: Job | undefined;
  const program = new Command("tracefuse")
    .description("Compiles array math written in TypeScript to WebAssembly SIMD.")
    .version(createRequire(import.meta.url)("tracefuse/package.json").version)
    .showHelpAfterError("(add --help for the usage)")
    .configureOutput({ outputError: (text, write) => write(text.replace(/^error:/, "TracefuseError [usage]:")) })
    .exitOverride();
  if (isBuild) program.configureOutput({ writeErr: () => {} });

  const choose: ChooseJob = (chosen) => {
    job = chosen;
  };
  defineCompile(program, choose, isBuild);
  for (const define of [defineRun, defineIr, defineOpt, defineBench, defineExport, defineInspect])
    define(program, choose);

  program.hook("postAction", (_, command) => {
    const work = job;
    const { out, dump } = command.opts<{ out?: string; dump?: DumpFolder }>();
    if (out !== undefined || dump) trackReads();
    if (work && dump) job = () => dump.writeAfter(work);
  });

  return { program, chosen: () => job };
}

/** Parses `args` and runs the command. Throws a `CommanderError` for wrong usage, and after printing help. */
export async function runCommand(args: readonly string[], options?: { isBuild: boolean }): Promise<void> {
  const { program, chosen } = defineCommands(options);
  program.parse(args, { from: "user" });
  await chosen()?.();
}

/** Runs the command in `args`, and returns the exit status. */
export async function runCommandLine(args: readonly string[]): Promise<number> {
  try {
    await runCommand(args);
    return EXIT_STATUS.done;
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? EXIT_STATUS.done : EXIT_STATUS.usage;
    return report(error);
  }
}
