import type { FileArray } from "../../formats/bytes/elements.ts";

/** An array that the user gave, in a file or on the command line. */
export interface InputArray extends FileArray {
  /** The file to name in error messages. It is absent for a number on the command line. */
  readonly file?: string;
  /** Set for CSV and JSON, which state no dtype. The numbers count as float64, though `data` may be narrower. */
  readonly untyped?: boolean;
  /** For integers that a double would round: the exact value is `data[i] + remainders[i]`. */
  readonly remainders?: Int16Array;
  /** The possible shapes of a table, the most likely first: a column may be [n] or [n, 1]. The parameter's shape decides. */
  readonly readings?: readonly InputArray[];
  /** Notes to print if the array is used, such as which rows of a table were left out. */
  readonly remarks?: readonly string[];
}

/** What a file says of a tensor. Its dtype may be one that cannot be read. */
export interface TensorInfo {
  readonly dtype: string;
  readonly shape: readonly number[];
}

/** A file of tensors, in any format. A tensor is read only when it is asked for. */
export interface ArrayFile {
  readonly file: string;
  readonly format: string;
  readonly entries: ReadonlyMap<string, TensorInfo>;
  /** If the file stands for a single tensor, as a .npy file does, the key of that tensor. */
  readonly lone?: string;
  read(key: string): InputArray;
  /** The elements of a tensor of strings. */
  strings?(key: string): Uint8Array[];
}

const LONE_NAME = "tensor";

/** A file that is one tensor, and returns it no name. */
export const loneArray = (file: string, format: string, type: TensorInfo, read: () => InputArray): ArrayFile => ({
  file,
  format,
  entries: new Map([[LONE_NAME, type]]),
  lone: LONE_NAME,
  read,
});

/** `FILE:KEY`, which names a tensor of a file in error messages and in flags. */
export const labelOf = (file: string, key: string): string => `${file}:${key}`;
