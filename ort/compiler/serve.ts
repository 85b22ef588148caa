import { startBinaryen } from "../../compiler/codegen-wasm/binaryen/start.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { Failure, Reply, WorkerApi, WorkerPort } from "../worker/protocol.ts";
import { readModel } from "./files.ts";
import { LocalCompiler } from "./index.ts";

// The entry of the compiler's worker, which scripts/build-compiler-worker.js bundles.

function failureOf(error: unknown): Failure {
  if (error instanceof TracefuseError) return { code: error.code, message: error.reason, stack: undefined };
  const { message = String(error), stack } = Object(error);
  return { code: undefined, message, stack };
}

export function serve(port: WorkerPort): void {
  const compilers = new Map<number, LocalCompiler>();
  const compilerOf = (model: number): LocalCompiler => compilers.get(model) as LocalCompiler;
  let receiveBinaryen: (module: WebAssembly.Module) => void;
  // A model is read while Binaryen is on its way.
  const hasBinaryen = new Promise<WebAssembly.Module>((resolve) => {
    receiveBinaryen = resolve;
  }).then(startBinaryen);

  const calls: WorkerApi = {
    async open(model, source, settings) {
      const read = await readModel(source);
      const compiler = new LocalCompiler(read, settings);
      compilers.set(model, compiler);
      return { ports: compiler.ports(), beside: read.beside };
    },
    async compile(model, inputs) {
      await hasBinaryen;
      return compilerOf(model).compile(inputs);
    },
    pack: async (model, name) => compilerOf(model).pack(name),
    close: async (model) => void compilers.delete(model),
  };

  port.onmessage = async ({ data }) => {
    if ("binaryen" in data) return receiveBinaryen(data.binaryen);
    const { id, call, args } = data;
    try {
      const result = await (calls[call] as (...args: readonly unknown[]) => unknown)(...args);
      port.postMessage({ id, result }, result instanceof Uint8Array ? [result.buffer as ArrayBuffer] : []);
    } catch (error) {
      port.postMessage({ id, failure: failureOf(error) });
    }
  };
  port.postMessage("ready" satisfies Reply);
}
