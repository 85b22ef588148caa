import { closeSync, fstatSync, openSync } from "node:fs";
import { fill } from "../../formats/bytes/disk.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { filesBeside } from "../../formats/onnx/file.ts";
import { changedFile, type DiskHandle, stampOf } from "../open-file.ts";

// The files of a model in Node. The `browser` field of package.json keeps this module out of a page's bundle.

function isCurrent({ descriptor, stamp }: DiskHandle): boolean {
  try {
    return stampOf(fstatSync(descriptor)) === stamp;
  } catch {
    return false;
  }
}

/** Reads the files that a session holds open. It throws if one has been modified, since its weights may then differ. */
export class DiskReader {
  readonly #handles: DiskHandle[] = [];
  /** The descriptors that were opened here. */
  readonly #descriptors: number[] = [];

  /** In Deno, a worker cannot use the descriptors of another thread. */
  #reopened(handle: DiskHandle): DiskHandle {
    try {
      const descriptor = openSync(handle.path, "r");
      this.#descriptors.push(descriptor);
      return { ...handle, descriptor };
    } catch {
      throw changedFile(handle.path);
    }
  }

  open(given: DiskHandle): RandomAccess {
    const handle = isCurrent(given) ? given : this.#reopened(given);
    if (!isCurrent(handle)) throw changedFile(handle.path);
    this.#handles.push(handle);
    const { size } = fstatSync(handle.descriptor);
    return {
      length: size,
      subarray(begin, end) {
        const bytes = new Uint8Array(Math.max(Math.min(end, size) - begin, 0));
        if (!fill(bytes, handle.descriptor, begin)) throw changedFile(handle.path);
        return bytes;
      },
    };
  }

  /** A file of external data in the folder of the file `model`. */
  openBeside(model: string, location: string, subject: string): { file: RandomAccess; stamp: string } {
    const file = filesBeside(model, this.#descriptors)(location, subject);
    return { file, stamp: stampOf(fstatSync(this.#descriptors.at(-1) as number)) };
  }

  checkUnchanged(): void {
    for (const handle of this.#handles) if (!isCurrent(handle)) throw changedFile(handle.path);
  }

  close(): void {
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
  }
}
