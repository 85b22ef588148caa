import type { Quantization } from "../../compiler/options.ts";
import { refuse } from "../report.ts";
import type { ModelFlags } from "./model.ts";
import type { InputFlags } from "./parsers.ts";

export interface CompileFlags extends ModelFlags {
  readonly out: string;
  readonly inline?: boolean;
  readonly carry?: ReadonlyMap<string, string>;
  readonly grow?: readonly string[];
  readonly quantize?: Quantization;
  readonly input?: InputFlags;
}

/** Rejects the flags that are wrong for any model, so that `--watch` can report them before it starts. */
export function checkCompileFlags({ out, target, input, quantize }: CompileFlags): void {
  if (out === "") refuse("usage", "--out needs the name of a folder.");
  if (target === "interpreter")
    refuse("usage", "The interpreter makes no artefact. Compile for --target wasm or webgpu.");
  if (input && !quantize) refuse("usage", "compile takes --input only to measure the error of --quantize.");
}
