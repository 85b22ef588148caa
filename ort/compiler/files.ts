import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import type { ExternalFiles } from "../../formats/onnx/external.ts";
import { openOnnx } from "../../formats/onnx/model.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { ModelFile, ModelSource } from "../model-compiler.ts";
import type { OpenFiles } from "./disk.ts";

// A later variant needs the model again. So its files are kept, but outside the JavaScript heap: as open files, or as Blobs.

/** A file that is smaller is not worth a temporary file. */
const LEAST_SPILLED_BYTES = 2 ** 20;

type Reader = () => Promise<RandomAccess>;

const plainPath = (path: string): string => path.replace(/^(?:\.\/)+/, "");

const bytesOf = async (blob: Blob): Promise<Uint8Array> => new Uint8Array(await blob.arrayBuffer());

/** The parts of `bytes` as copies, which the reader of a model may keep and change. */
const copying = (bytes: RandomAccess): RandomAccess =>
  bytes instanceof Uint8Array
    ? { length: bytes.length, subarray: (begin, end) => new Uint8Array(bytes.subarray(begin, end)) }
    : bytes;

const readerOf =
  (file: RandomAccess | Blob): Reader =>
  async () =>
    file instanceof Blob ? bytesOf(file) : file;

/** `file` in a form that stays as it is now. */
async function kept(file: ModelFile, disk: OpenFiles | undefined): Promise<RandomAccess | Blob> {
  if (typeof file === "string") return (disk as OpenFiles).open(file);
  const size = file instanceof Blob ? file.size : file.length;
  // Node holds a Blob in memory.
  const spilled = disk && size >= LEAST_SPILLED_BYTES && disk.spill(file instanceof Blob ? await bytesOf(file) : file);
  if (spilled) return spilled;
  if (file instanceof Blob) return file;
  // A Blob cannot be made of shared memory.
  return new Blob([(file.buffer instanceof ArrayBuffer ? file : new Uint8Array(file)) as Uint8Array<ArrayBuffer>]);
}

/** The files of a model, which can be read any number of times. */
export class ModelFiles {
  readonly #name: string;
  readonly #disk: OpenFiles | undefined;
  readonly #beside: ExternalFiles | undefined;
  #model!: Reader;
  /** The files of external data, by path. */
  readonly #external = new Map<string, Reader>();

  private constructor(path: string | undefined, disk: OpenFiles | undefined) {
    this.#name = path ?? "The model";
    this.#disk = disk;
    this.#beside = path === undefined ? undefined : disk?.beside(path);
  }

  static async open({ model, externalData }: ModelSource): Promise<ModelFiles> {
    const disk = globalThis.process?.versions?.node ? new (await import("./disk.ts")).OpenFiles() : undefined;
    const files = new ModelFiles(typeof model === "string" ? model : undefined, disk);
    try {
      files.#model = readerOf(await kept(model, disk));
      for (const [path, file] of Object.entries(externalData)) {
        files.#external.set(plainPath(path), readerOf(await kept(file, disk)));
      }
      return files;
    } catch (error) {
      files.close();
      throw error;
    }
  }

  /** Throws if the model has ops that are not supported. */
  async read(): Promise<ImportedModel> {
    const external = new Map<string, RandomAccess>();
    for (const [path, read] of this.#external) external.set(path, copying(await read()));
    const externalFile: ExternalFiles = (location, subject) => {
      const path = plainPath(location);
      const file = external.get(path) ?? this.#openBeside(location, subject);
      external.set(path, file);
      return file;
    };
    const file = openOnnx(await this.#model(), this.#name, externalFile);
    try {
      file.checkOps();
      return file.model();
    } finally {
      // The model's nodes refer to `externalFile`, but have read all that they need.
      external.clear();
    }
  }

  #openBeside(location: string, subject: string): RandomAccess {
    if (!this.#beside) {
      const option = `externalData: [{ path: ${JSON.stringify(location)}, data }]`;
      throw new TracefuseError("file-not-found", `${subject} is stored in the file "${location}". Pass ${option}.`);
    }
    const file = this.#beside(location, subject);
    this.#external.set(plainPath(location), readerOf(file));
    return file;
  }

  close(): void {
    this.#disk?.close();
  }
}
