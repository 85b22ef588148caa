import { InvalidArgumentError } from "commander";
import { isThreadCount, THREAD_COUNTS } from "../../compiler/options.ts";
import type { InputType } from "../model/declaration.ts";

// The parsers that commander calls on the text of each flag. Those named `collect…` are for repeatable flags.

function reject(advice: string): never {
  throw new InvalidArgumentError(advice);
}

/** The parser of a repeatable `NAME=VALUE` flag. `parse` returns `undefined` for an invalid value. */
function assignments<T>(form: string, parse: (value: string) => T | undefined) {
  return (text: string, earlier?: ReadonlyMap<string, T>): Map<string, T> => {
    const [, left, right] = /^([^=]+)=(.+)$/s.exec(text) ?? reject(`Write ${form}.`);
    const name = left.trim();
    if (earlier?.has(name)) reject(`${name} is given twice.`);
    return new Map(earlier).set(name, parse(right) ?? reject(`Write ${form}.`));
  };
}

const parseSize = (text: string): number | undefined => (/^\s*\d{1,15}\s*$/.test(text) ? Number(text) : undefined);

function parseInputType(text: string): InputType | undefined {
  if (text.trim() === "number") return "number";
  const [, dtype, list] = /^\s*(\w+)\s*\[(.*)\]\s*$/.exec(text) ?? [];
  if (!dtype) return undefined;
  const parseEntry = (entry: string) => parseSize(entry) ?? /^\s*(["']?)([\p{L}_][\p{L}\w]*)\1\s*$/u.exec(entry)?.[2];
  const shape = list.trim() === "" ? [] : list.split(",").map(parseEntry);
  return shape.every((size) => size !== undefined) ? { dtype, shape } : undefined;
}

export function parseTimeout(text: string): number {
  const milliseconds = Number(text);
  return Number.isFinite(milliseconds) && milliseconds > 0 ? milliseconds : reject("Write milliseconds, such as 2000.");
}

export function parseThreads(text: string): number {
  const count = parseSize(text) ?? 0;
  return isThreadCount(count) ? count : reject(`Write ${THREAD_COUNTS}.`);
}

export function parseDevices(text: string): number {
  const count = parseSize(text);
  return count && count < 2 ** 31 ? count : reject("Write a number of devices, such as 8.");
}

export const collectNames = (name: string, earlier: readonly string[] = []): string[] => [...earlier, name];
export const collectDims = assignments("a name and a whole number, such as batch=1", parseSize);
export const collectShards = assignments("an input and an axis, such as pixels=0", parseSize);
export const collectSpecs = assignments("'x=float32[batch,784]' for a tensor, or lr=number", parseInputType);
export const collectCarries = assignments(
  "an output and an input, such as state=state",
  (name) => name.trim() || undefined,
);
export const collectWeights = assignments("a parameter and a file, such as params=FILE.safetensors", (value) => value);
export const collectConsts = assignments("a parameter and a value, such as steps=10 or 'k=[1,2]'", (value) => value);

/** The values of `--input`: `x=x.npy` is `named`, and `all.npz` is one of the `files`, whose tensors have their own names. */
export interface InputFlags {
  readonly named: ReadonlyMap<string, string>;
  readonly files: readonly string[];
}

export const INPUT_FORMS = "x=FILE.npy, lr=0.1 for a number, or FILE.npz for inputs by their names";
const collectNamedInputs = assignments(INPUT_FORMS, (value) => value);

export function collectInputs(
  text: string,
  { named, files }: InputFlags = { named: new Map(), files: [] },
): InputFlags {
  if (text.includes("=") || text === "") return { named: collectNamedInputs(text, named), files };
  return { named, files: [...files, text] };
}
