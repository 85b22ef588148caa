import type { TracefuseError } from "../../runtime/errors.ts";
import type {
  CompiledVariant,
  CompileSettings,
  ModelCompiler,
  ModelPorts,
  RequestedInput,
  WeightSink,
} from "../model-compiler.ts";
import type { ModelFiles } from "../model-files.ts";
import { changedFile, type DiskHandle, type OpenFile } from "../open-file.ts";
import { discard, pause, piecesOf } from "../pieces.ts";
import type { Platform } from "../platform.ts";
import { Connection } from "./connection.ts";
import type { OpenedModel } from "./protocol.ts";

// The worker packs this many weights while the session takes one. More would only hold memory.
const WEIGHTS_AHEAD = 4;

let lastModelId = 0;

/**
 * Compiles on the shared worker. The worker holds the model only from the first call that needs it until the end of the
 * next `readWeights`. It reads the model again for a later variant.
 */
export class WorkerCompiler implements ModelCompiler {
  /** The files of external data that the worker found beside the model, by their locations. */
  readonly beside = new Map<string, OpenFile>();
  readonly #source: ModelFiles;
  readonly #filesCopied: Promise<void>;
  readonly #settings: CompileSettings;
  readonly #platform: Platform;
  #model = 0;
  #connection: Connection | undefined;
  #ports: ModelPorts | undefined;

  /** `source` may be posted once `filesCopied` has resolved. It is closed with the compiler. */
  constructor(source: ModelFiles, filesCopied: Promise<void>, settings: CompileSettings, platform: Platform) {
    this.#source = source;
    this.#filesCopied = filesCopied;
    this.#settings = settings;
    this.#platform = platform;
  }

  async #open(): Promise<Connection> {
    if (this.#connection) return this.#connection;
    const connection = Connection.hold(this.#platform);
    this.#connection = connection;
    this.#model = ++lastModelId;
    try {
      await this.#filesCopied;
      const { ports, beside } = await this.#post(connection);
      for (const [location, stamp] of beside) {
        const file = await this.#source.openBeside(location);
        this.#source.add(location, file);
        this.beside.set(location, file);
        if ((file.handle as DiskHandle).stamp !== stamp) throw changedFile(location);
      }
      this.#ports = ports;
      return connection;
    } catch (error) {
      this.unloadModel();
      throw error;
    }
  }

  async #post(connection: Connection): Promise<OpenedModel> {
    const post = async (asBytes: boolean): Promise<OpenedModel> =>
      connection.call("open", this.#model, await this.#source.toPosted({ asBytes }), this.#settings);
    try {
      return await post(false);
    } catch (error) {
      // If a file has been deleted or replaced, only this thread can still read it.
      if (this.#platform.workersReopenFiles && (error as TracefuseError).code === "invalid-file") return post(true);
      throw error;
    }
  }

  /** Makes the worker forget the model. */
  unloadModel(): void {
    // A worker that has failed has forgotten it already.
    this.#connection?.call("close", this.#model).catch(() => {});
    this.#connection?.release();
    this.#connection = undefined;
  }

  async ports(): Promise<ModelPorts> {
    if (!this.#ports) await this.#open();
    return this.#ports as ModelPorts;
  }

  async compile(inputs?: readonly RequestedInput[]): Promise<CompiledVariant[]> {
    const connection = await this.#open();
    try {
      return await connection.call("compile", this.#model, inputs);
    } catch (error) {
      this.unloadModel();
      throw error;
    }
  }

  /** Each weight is also passed whole to `store`, in the order of `names`. It is freed when `store` resolves. */
  async readWeights(
    names: readonly string[],
    sink: WeightSink,
    store?: (bytes: Uint8Array) => Promise<void>,
  ): Promise<void> {
    const connection = this.#connection as Connection;
    const inFlight: Promise<Uint8Array>[] = [];
    let next = 0;
    try {
      for (const name of names) {
        while (next < names.length && inFlight.length < WEIGHTS_AHEAD) {
          const packed = connection.call("pack", this.#model, names[next++]);
          // A failure is reported when this weight is awaited, unless an earlier one has failed.
          packed.catch(() => {});
          inFlight.push(packed);
        }
        const bytes = await (inFlight.shift() as Promise<Uint8Array>);
        for (const [begin, end] of piecesOf(bytes.length)) {
          await pause();
          sink(name, begin, bytes.subarray(begin, end));
        }
        await store?.(bytes);
        discard(bytes);
      }
    } finally {
      this.unloadModel();
    }
  }

  close(): void {
    this.unloadModel();
    const closeSource = (): void => this.#source.close();
    this.#filesCopied.then(closeSource, closeSource);
  }
}
