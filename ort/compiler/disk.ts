import { closeSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { openFile } from "../../formats/bytes/disk.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import type { ExternalFiles } from "../../formats/onnx/external.ts";
import { filesBeside } from "../../formats/onnx/file.ts";

// The files of a model in Node. The `browser` field of package.json keeps this module out of a page's bundle.

const pathOf = (location: string): string => (/^file:/i.test(location) ? fileURLToPath(location) : location);

/** Files that stay open, so that they can be read again after they have been deleted or replaced. */
export class OpenFiles {
  readonly #descriptors: number[] = [];

  open(location: string): RandomAccess {
    return openFile(pathOf(location), this.#descriptors);
  }

  beside(model: string): ExternalFiles {
    return filesBeside(pathOf(model), this.#descriptors);
  }

  /** A copy of `bytes` in a temporary file that has no name, unless there is no room for one. */
  spill(bytes: Uint8Array): RandomAccess | undefined {
    let folder: string | undefined;
    try {
      folder = mkdtempSync(join(tmpdir(), "tracefuse-"));
      const file = join(folder, "model");
      writeFileSync(file, bytes);
      return this.open(file);
    } catch {
      return undefined;
    } finally {
      if (folder) rmSync(folder, { recursive: true, force: true });
    }
  }

  close(): void {
    for (const descriptor of this.#descriptors.splice(0)) closeSync(descriptor);
  }
}
