import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import type { ImportedModel } from "../../formats/imported/model.ts";
import type { ExternalFiles } from "../../formats/onnx/external.ts";
import { openOnnx } from "../../formats/onnx/model.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { plainPath } from "../model-files.ts";
import type { FileHandle } from "../open-file.ts";
import { discard, MIN_DISCARDED_BYTES } from "../pieces.ts";
import type { PostedSource } from "../worker/protocol.ts";
import type { DiskReader } from "./disk.ts";

// Reads a model on the worker. Each part of a file goes into its own buffer, which becomes a tensor, so the weights are
// never in memory twice.

/** It exists only in a browser's workers. */
declare const FileReaderSync: (new () => { readAsArrayBuffer(blob: Blob): ArrayBuffer }) | undefined;

// Reading any part of a Blob is a round trip to another process, and a model has thousands of small parts.
const READ_AHEAD_BYTES = 2 ** 22;

function withReadAhead(length: number, read: (begin: number, end: number) => Uint8Array): RandomAccess {
  let start = 0;
  let ahead: Uint8Array = new Uint8Array();
  return {
    length,
    subarray(begin, wantedEnd) {
      const end = Math.min(wantedEnd, length);
      if (end - begin > READ_AHEAD_BYTES / 4) return read(begin, end);
      if (begin < start || end > start + ahead.length) {
        discard(ahead);
        start = begin;
        ahead = read(begin, Math.min(begin + READ_AHEAD_BYTES, length));
      }
      return ahead.slice(begin - start, end - start);
    },
  };
}

const copying = (bytes: Uint8Array): RandomAccess => ({
  length: bytes.length,
  subarray: (begin, end) => new Uint8Array(bytes.subarray(begin, end)),
});

async function randomAccess(handle: FileHandle, disk: DiskReader | undefined): Promise<RandomAccess> {
  if (handle instanceof Uint8Array) return copying(handle);
  if (!(handle instanceof Blob)) return (disk as DiskReader).open(handle);
  if (typeof FileReaderSync === "undefined") return copying(new Uint8Array(await handle.arrayBuffer()));
  const reader = new FileReaderSync();
  return withReadAhead(handle.size, (begin, end) => new Uint8Array(reader.readAsArrayBuffer(handle.slice(begin, end))));
}

function missingFile(location: string, subject: string): never {
  const option = `externalData: [{ path: ${JSON.stringify(location)}, data }]`;
  throw new TracefuseError("file-not-found", `${subject} is stored in the file "${location}". Pass ${option}.`);
}

export interface ParsedModel {
  readonly model: ImportedModel;
  /** The stamps of the files that were found beside it. */
  readonly beside: Map<string, string>;
  /** The buffers that its files were read into. Nothing but this model refers to them. */
  readonly ownBuffers: WeakSet<ArrayBufferLike>;
}

/** Throws if the model has ops that are not supported. */
export async function readModel(source: PostedSource): Promise<ParsedModel> {
  const { path, externalData } = source;
  const isOnDisk = path !== undefined || [source.model, ...externalData.values()].some((file) => "descriptor" in file);
  const disk = isOnDisk ? new (await import("./disk.ts")).DiskReader() : undefined;
  const external = new Map<string, RandomAccess>();
  const beside = new Map<string, string>();
  const ownBuffers = new WeakSet<ArrayBufferLike>();
  const trackingBuffers = (file: RandomAccess): RandomAccess => ({
    length: file.length,
    subarray(begin, end) {
      const bytes = file.subarray(begin, end);
      if (bytes.length >= MIN_DISCARDED_BYTES) ownBuffers.add(bytes.buffer);
      return bytes;
    },
  });
  const externalFile: ExternalFiles = (location, subject) => {
    const plain = plainPath(location);
    if (!external.has(plain)) {
      if (!disk || path === undefined) missingFile(location, subject);
      const { file, stamp } = disk.openBeside(path, location, subject);
      external.set(plain, file);
      beside.set(plain, stamp);
    }
    return trackingBuffers(external.get(plain) as RandomAccess);
  };
  try {
    for (const [location, handle] of externalData) external.set(location, await randomAccess(handle, disk));
    const file = openOnnx(trackingBuffers(await randomAccess(source.model, disk)), path ?? "The model", externalFile);
    file.checkOps();
    const model = file.model();
    disk?.checkUnchanged();
    return { model, beside, ownBuffers };
  } finally {
    // The model's nodes refer to `externalFile`, but have read all that they need.
    external.clear();
    disk?.close();
  }
}
