import { openCheckpoint as open } from "../../formats/checkpoint/checkpoint.ts";
import { type ArrayFile, labelOf } from "./array-file.ts";

/** A TensorFlow checkpoint, by any path that `CheckpointReader` opens. */
export function openCheckpoint(file: string): ArrayFile {
  const checkpoint = open(file);
  return {
    file,
    format: "checkpoint",
    entries: checkpoint.entries,
    read: (key) => ({ ...(checkpoint.read(key) ?? checkpoint.missing(key)), file: labelOf(file, key) }),
    strings: (key) => checkpoint.readStrings(key) ?? checkpoint.missing(key),
  };
}
