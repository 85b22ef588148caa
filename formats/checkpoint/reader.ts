import { fileURLToPath } from "node:url";
import { fail } from "../../compiler/ir/location.ts";
import { describe } from "../../library/core/arguments.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { tensorFromFile } from "../bytes/tensors.ts";
import { type Checkpoint, openCheckpoint } from "./checkpoint.ts";
import { quote } from "./variables.ts";

function checkName(caller: string, name: unknown): string {
  if (typeof name === "string") return name;
  return fail("invalid-argument", `${caller} needs the name of a variable, but got ${describe(name)}.`);
}

/** Reads the variables of a TensorFlow checkpoint, V1 or V2, one at a time. It keeps no file open. */
export class CheckpointReader {
  readonly #checkpoint: Checkpoint;

  private constructor(path: string | URL) {
    const file = path instanceof URL && path.protocol === "file:" ? fileURLToPath(path) : path;
    if (typeof file !== "string" || file === "") {
      fail("invalid-argument", `CheckpointReader.open needs a path or a file: URL, but got ${describe(path)}.`);
    }
    this.#checkpoint = openCheckpoint(file);
  }

  /** Opens a checkpoint by its prefix, one of its files, a shard pattern, its folder, or its SavedModel. */
  static open(path: string | URL): CheckpointReader {
    return new CheckpointReader(path);
  }

  /** Whether the checkpoint has a variable of this name. */
  hasTensor(name: string): boolean {
    return this.#checkpoint.entries.has(checkName("hasTensor", name));
  }

  /** Reads a numeric variable, and verifies its checksum. */
  getTensor(name: string): Tensor {
    const array = this.#checkpoint.read(checkName("getTensor", name)) ?? this.#checkpoint.missing(name);
    return tensorFromFile(array, `${this.#checkpoint.path}, under ${quote(name)},`);
  }

  /** Reads a string variable: the bytes of each element, in row-major order. */
  getStrings(name: string): Uint8Array[] {
    return this.#checkpoint.readStrings(checkName("getStrings", name)) ?? this.#checkpoint.missing(name);
  }

  /** The shape of each variable, by name. */
  getVariableToShapeMap(): Record<string, number[]> {
    return Object.fromEntries([...this.#checkpoint.entries].map(([name, { shape }]) => [name, [...shape]]));
  }

  /** The dtype of each variable, such as `"float32"` or `"string"`, by name. */
  getVariableToDataTypeMap(): Record<string, string> {
    return Object.fromEntries([...this.#checkpoint.entries].map(([name, { dtype }]) => [name, dtype]));
  }
}
