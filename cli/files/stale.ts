import { openFile } from "../../formats/bytes/disk.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { WEIGHTS_MAGIC } from "../../runtime/artefact/assets.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import type { Files } from "./write.ts";

const firstBytes = (file: RandomAccess, count = file.length): Buffer => Buffer.from(file.subarray(0, count));

/** The parts that one build of an artefact may have and the next may lack, each with how to tell that a build wrote it. */
const OPTIONAL_PARTS: Record<string, (file: RandomAccess) => boolean> = {
  // The stamp is the name of an exported function, so its length comes before it and the kind 0 after it.
  ".wasm": (file) => /[^ -~]build [0-9a-f]+\0/.test(firstBytes(file).toString("latin1")),
  ".wgsl": (file) => /\n\/\/ build [0-9a-f]+\s*$/.test(firstBytes(file).toString()),
  ".weights.bin": (file) => firstBytes(file, 4).readUInt32LE() === WEIGHTS_MAGIC,
};

/** The parts of an earlier artefact at `stem` that `files` lack. Somebody else's file of such a name is not among them. */
export const staleParts = (stem: string, files: Files): string[] =>
  Object.entries(OPTIONAL_PARTS).flatMap(([ending, isOwn]) => {
    const path = stem + ending;
    if (files.has(path)) return [];
    try {
      const file = openFile(path);
      return file.length === 0 || isOwn(file) ? path : [];
    } catch (error) {
      // A killed write may have left a link to nothing, which the next one tidies by this name.
      return error instanceof TracefuseError && error.code === "file-not-found" ? path : [];
    }
  });
