import { existsSync, mkdirSync, mkdtempSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import type { CompileOptions } from "tracefuse";

/** The parts of a prepared call of `forward` that this example uses. The artefact's `llama.d.ts` has the rest. */
export interface Call {
  readonly inputs: { readonly ids: Int32Array };
  readonly outputs: { readonly logits: Float32Array };
  readonly state: { length: number };
  run(): void;
  close(): void;
}

export interface Model {
  readonly forward: { prepare(sizes: { capacity: number; n: number }, options?: Pick<Call, "state">): Call };
  close(): void;
}

export const readJson = (folder: string, file: string) => JSON.parse(readFileSync(join(folder, file), "utf8"));

/** Compiles the Llama in the folder `source` into the folder `out`, which is created only when compilation succeeds. */
async function compileModel(source: string, out: string, quantize: CompileOptions["quantize"]): Promise<void> {
  const config = readJson(source, "config.json");
  if (config.model_type !== "llama" || config.rope_scaling || config.attention_bias || config.mlp_bias) {
    throw new Error(`${source} must hold a Llama without biases or rope_scaling.`);
  }
  // Import the compiler only here, so that a run with a cached artefact never loads it.
  const { compile } = await import("tracefuse");
  const { readSafetensors } = await import("tracefuse/io");
  const { llama } = await import("./llama.ts");
  const { forward, args } = llama(config, readSafetensors(readFileSync(join(source, "model.safetensors"))));
  const { files } = await compile(forward, args, { name: "llama", quantize, carry: { cache: "cache" }, grow: "past" });

  mkdirSync(dirname(out), { recursive: true });
  const partial = mkdtempSync(`${out}.partial-`);
  try {
    for (const [name, content] of Object.entries(files)) writeFileSync(join(partial, name), content);
    writeFileSync(join(partial, "package.json"), '{ "type": "module" }\n');
    renameSync(partial, out);
  } finally {
    rmSync(partial, { recursive: true, force: true });
  }
}

/** Loads the artefact in `out`, which is compiled from `source` if it is not there yet. */
export async function loadModel(source: string, out: string, quantize?: CompileOptions["quantize"]): Promise<Model> {
  if (!existsSync(out)) {
    console.error(`compiling ${out}`);
    await compileModel(source, out, quantize);
  }
  const { load } = await import(pathToFileURL(join(out, "llama.js")).href);
  return load();
}
