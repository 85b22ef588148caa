import type { FileArray } from "../../formats/bytes/elements.ts";

/** An array that the user gave, in a file or on the command line. */
export interface Input extends FileArray {
  /** What errors call the file that it came from, unless it was a number on the command line. */
  readonly file?: string;
  /** Set where it was text, which states no dtype. Its numbers count as float64, though `data` may be narrower. */
  readonly untyped?: boolean;
  /** What to add to each of `data` to get all its digits, where a whole number is too long for a double. */
  readonly remainders?: Int16Array;
  /** The ways to read a table, likeliest first. The shape that is wanted picks one. */
  readonly readings?: readonly Input[];
  /** What to tell the user when it is used. */
  readonly remarks?: readonly string[];
}

/** What a file says of a tensor. Its dtype may be one that cannot be read. */
export interface Listed {
  readonly dtype: string;
  readonly shape: readonly number[];
}

/** A file of tensors, in any format. A tensor is read only when it is asked for. */
export interface ArrayFile {
  readonly file: string;
  readonly format: string;
  readonly entries: ReadonlyMap<string, Listed>;
  /** The name of the one tensor that the file stands for, if it does. */
  readonly lone?: string;
  read(key: string): Input;
  /** The elements of a tensor of strings. */
  strings?(key: string): Uint8Array[];
}

const LONE_NAME = "tensor";

/** A file that is one tensor, and gives it no name. */
export const loneArray = (file: string, format: string, type: Listed, read: () => Input): ArrayFile => ({
  file,
  format,
  entries: new Map([[LONE_NAME, type]]),
  lone: LONE_NAME,
  read,
});

/** What errors call a tensor of a file. It is also how a flag names it. */
export const labelOf = (file: string, key: string): string => `${file}:${key}`;
