import type { TracefuseError } from "../../runtime/errors.ts";
import type { KeptSource } from "../kept-source.ts";
import type {
  CompileSettings,
  ModelCompiler,
  ModelPorts,
  RequestedInput,
  Variant,
  WeightSink,
} from "../model-compiler.ts";
import { changedFile, type DiskHandle, type OpenFile } from "../open-file.ts";
import { discard, pause, piecesOf } from "../pieces.ts";
import type { Platform } from "../platform.ts";
import { Connection } from "./connection.ts";
import type { OpenedModel } from "./protocol.ts";

// The worker packs this many weights while the session takes one. More would only hold memory.
const WEIGHTS_AHEAD = 4;

let models = 0;

/**
 * Compiles on the shared worker. The worker has the model only from the first call that needs it up to the end of the next
 * `readWeights`, and reads it again for a later variant.
 */
export class WorkerCompiler implements ModelCompiler {
  /** The files of external data that the worker found beside the model, by their locations. */
  readonly beside = new Map<string, OpenFile>();
  readonly #source: KeptSource;
  readonly #isKept: Promise<void>;
  readonly #settings: CompileSettings;
  readonly #platform: Platform;
  #model = 0;
  #connection: Connection | undefined;
  #ports: ModelPorts | undefined;

  /** `source` may be posted once `isKept` has resolved. It is closed with the compiler. */
  constructor(source: KeptSource, isKept: Promise<void>, settings: CompileSettings, platform: Platform) {
    this.#source = source;
    this.#isKept = isKept;
    this.#settings = settings;
    this.#platform = platform;
  }

  async #open(): Promise<Connection> {
    if (this.#connection) return this.#connection;
    const connection = Connection.hold(this.#platform);
    this.#connection = connection;
    this.#model = ++models;
    try {
      await this.#isKept;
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
      this.letGo();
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
  letGo(): void {
    // A worker that has failed has forgotten it already.
    this.#connection?.call("close", this.#model).catch(() => {});
    this.#connection?.release();
    this.#connection = undefined;
  }

  async ports(): Promise<ModelPorts> {
    if (!this.#ports) await this.#open();
    return this.#ports as ModelPorts;
  }

  async compile(inputs?: readonly RequestedInput[]): Promise<Variant[]> {
    const connection = await this.#open();
    try {
      return await connection.call("compile", this.#model, inputs);
    } catch (error) {
      this.letGo();
      throw error;
    }
  }

  /** Each weight is also lent whole to `store`, in the order of `names`. */
  async readWeights(
    names: readonly string[],
    sink: WeightSink,
    store?: (bytes: Uint8Array) => Promise<void>,
  ): Promise<void> {
    const connection = this.#connection as Connection;
    const asked: Promise<Uint8Array>[] = [];
    let next = 0;
    try {
      for (const name of names) {
        while (next < names.length && asked.length < WEIGHTS_AHEAD) {
          const packed = connection.call("pack", this.#model, names[next++]);
          // It is reported in its turn, unless an earlier one has failed.
          packed.catch(() => {});
          asked.push(packed);
        }
        const bytes = await (asked.shift() as Promise<Uint8Array>);
        for (const [begin, end] of piecesOf(bytes.length)) {
          await pause();
          sink(name, begin, bytes.subarray(begin, end));
        }
        await store?.(bytes);
        discard(bytes);
      }
    } finally {
      this.letGo();
    }
  }

  close(): void {
    this.letGo();
    const closeSource = (): void => this.#source.close();
    this.#isKept.then(closeSource, closeSource);
  }
}
