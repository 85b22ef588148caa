import type { ErrorCode } from "../../runtime/errors.ts";
import type { CompiledVariant, CompileSettings, ModelPorts, RequestedInput } from "../model-compiler.ts";
import type { FileHandle } from "../open-file.ts";

// The messages between a session and the compiler's worker.

export interface PostedSource {
  /** Where the model is, if it is a file on disk. External data that is not given is looked for beside it. */
  readonly path: string | undefined;
  readonly model: FileHandle;
  readonly externalData: ReadonlyMap<string, FileHandle>;
}

export interface OpenedModel {
  readonly ports: ModelPorts;
  /** The stamp of each file of external data that was found beside the model, by its location. */
  readonly beside: ReadonlyMap<string, string>;
}

/** The calls that the worker serves. Each model that it has open is identified by a number. */
export interface WorkerApi {
  open(model: number, source: PostedSource, settings: CompileSettings): Promise<OpenedModel>;
  compile(model: number, inputs: readonly RequestedInput[] | undefined): Promise<CompiledVariant[]>;
  /** A weight of the last `compile`, as kernels read it. Only `pack` of other weights and `close` may follow. */
  pack(model: number, name: string): Promise<Uint8Array<ArrayBuffer>>;
  close(model: number): Promise<void>;
}

export type WorkerRequest =
  | { readonly id: number; readonly call: keyof WorkerApi; readonly args: readonly unknown[] }
  | { readonly binaryen: WebAssembly.Module };

/** An error as plain data. Posting the error itself would lose its class and its code. */
export interface Failure {
  readonly code: ErrorCode | undefined;
  readonly message: string;
  readonly stack: string | undefined;
}

export type Reply = "ready" | { readonly id: number; readonly result?: unknown; readonly failure?: Failure };

export interface WorkerPort {
  onmessage: ((event: { data: WorkerRequest }) => void) | null;
  postMessage(reply: Reply, transfer?: ArrayBuffer[]): void;
}
