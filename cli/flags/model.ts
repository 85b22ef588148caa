import { type CompilerOptions, DEBUG_OPTION_NAMES, type DebugOptions } from "../../compiler/options.ts";
import type { DumpFolder } from "../files/dump-folder.ts";
import type { InputType } from "../model/declaration.ts";

/** The flags that every command takes, as commander names them. */
export interface ModelFlags extends Omit<CompilerOptions, "debug" | "dump">, Omit<DebugOptions, "findNaN"> {
  readonly dump?: DumpFolder;
  readonly findNan?: boolean;
  readonly function?: readonly string[];
  readonly output?: readonly string[];
  readonly dim?: ReadonlyMap<string, number>;
  readonly spec?: ReadonlyMap<string, InputType>;
  readonly weights?: ReadonlyMap<string, string>;
  readonly const?: ReadonlyMap<string, string>;
}

export function compilerOptions(flags: ModelFlags): CompilerOptions {
  const named = { ...flags, findNaN: flags.findNan };
  return {
    target: flags.target,
    threads: flags.threads,
    timeout: flags.timeout,
    deterministic: flags.deterministic,
    fastMath: flags.fastMath,
    removeChecks: flags.removeChecks,
    dump: flags.dump?.record,
    debug: Object.fromEntries(DEBUG_OPTION_NAMES.map((name) => [name, named[name]])),
  };
}
