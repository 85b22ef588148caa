import { readFileSync } from "node:fs";
import { WEIGHTS_MAGIC } from "../../runtime/artefact/assets.ts";
import type { Files } from "./write.ts";

/** The parts that one build of an artefact may have and the next may lack, each with how to tell that a build wrote it. */
const OPTIONAL_PARTS: Record<string, (bytes: Buffer) => boolean> = {
  // The stamp is the name of an exported function, so its length comes before it and the kind 0 after it.
  ".wasm": (bytes) => /[^ -~]build [0-9a-f]+\0/.test(bytes.toString("latin1")),
  ".wgsl": (bytes) => /\n\/\/ build [0-9a-f]+\s*$/.test(bytes.toString()),
  ".weights.bin": (bytes) => bytes.readUInt32LE() === WEIGHTS_MAGIC,
};

/** The parts of an earlier artefact at `stem` that `files` lack. Somebody else's file of such a name is not among them. */
export const staleParts = (stem: string, files: Files): string[] =>
  Object.entries(OPTIONAL_PARTS).flatMap(([ending, isOwn]) => {
    const path = stem + ending;
    if (files.has(path)) return [];
    try {
      const bytes = readFileSync(path);
      return bytes.length === 0 || isOwn(bytes) ? path : [];
    } catch (error) {
      // A killed write may have left a link to nothing, which the next one tidies by this name.
      return (error as NodeJS.ErrnoException).code === "ENOENT" ? path : [];
    }
  });
