import { constants } from "node:buffer";
import { existsSync, statSync } from "node:fs";
import { extname } from "node:path";
import { describeNpy, parseNpy } from "../../formats/arrays/npy.ts";
import { parseSafetensors } from "../../formats/arrays/safetensors.ts";
import { openFile } from "../../formats/bytes/disk.ts";
import { refuseImpostor } from "../../formats/bytes/impostors.ts";
import type { RandomAccess } from "../../formats/bytes/random-access.ts";
import { TracefuseError } from "../../runtime/errors.ts";
import { refuse } from "../report.ts";
import { type ArrayFile, type InputArray, labelOf, loneArray, type TensorInfo } from "./array-file.ts";
import { openJson } from "./json.ts";
import { select } from "./names.ts";
import { parseValue, singleValue } from "./numbers.ts";

type Opener = (bytes: RandomAccess, file: string) => ArrayFile | Promise<ArrayFile>;

/** UTF-8, or UTF-16 after its byte-order mark. */
function textOf(source: RandomAccess, file: string): string {
  if (source.length > constants.MAX_STRING_LENGTH) {
    refuse("limit-exceeded", `${file} is longer than the 512 MB of text that Node can hold. Save it as .npy.`);
  }
  const bytes = source.subarray(0, source.length);
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.subarray(0, 2).join()];
  const text = new TextDecoder(encoding).decode(bytes);
  if (text.includes("\0")) refuse("invalid-file", `${file} is not text in UTF-8, or in UTF-16 with a byte-order mark.`);
  return text;
}

function describeOrOther(describe: () => TensorInfo): TensorInfo {
  try {
    return describe();
  } catch (error) {
    // An array of strings or objects does not keep the others from being read.
    if (error instanceof TracefuseError && error.code === "unsupported-dtype") return { dtype: "other", shape: [] };
    throw error;
  }
}

const npy: Opener = (bytes, file) => {
  const type = describeNpy((length) => bytes.subarray(0, length), bytes.length, file);
  return loneArray(file, "npy", type, () => ({ ...parseNpy(bytes.subarray(0, bytes.length), file), file }));
};

const npz: Opener = async (bytes, file) => {
  const { entries, read } = (await import("../../formats/arrays/npz.ts")).parseNpz(bytes, file);
  const types = new Map([...entries].map(([key, describe]) => [key, describeOrOther(describe)]));
  // This is what numpy.savez calls an array that was given no name.
  const lone = types.size === 1 && types.has("arr_0") ? "arr_0" : undefined;
  return { file, format: "npz", entries: types, lone, read: labelled(file, read) };
};

const safetensors: Opener = (bytes, file) => {
  const { entries, read } = parseSafetensors(bytes, file);
  const types = new Map([...entries].map(([key, { code, dtype = code, shape }]) => [key, { dtype, shape }]));
  // This is what writeSafetensors calls a tree that is one leaf.
  const lone = types.size === 1 && types.has("tensor") ? "tensor" : undefined;
  return { file, format: "safetensors", entries: types, lone, read: labelled(file, read) };
};

const labelled =
  (file: string, read: (key: string) => InputArray | undefined) =>
  (key: string): InputArray => ({ ...(read(key) as InputArray), file: labelOf(file, key) });

const json: Opener = (bytes, file) => openJson(textOf(bytes, file), file);
const csv: Opener = async (bytes, file) => (await import("./csv.ts")).openCsv(textOf(bytes, file), file);

const BY_EXTENSION = new Map(Object.entries({ npy, npz, safetensors, json, csv, tsv: csv, txt: csv }));
const CHECKPOINT_FILE = /(?:\.index|\.ckpt(?:-\d+)?|-\d{5}-of-\d{5}|(?:^|[\\/])checkpoint)$/;
/** The last bytes of a V1 checkpoint, which may have any name. */
const TABLE_MAGIC = "57fb808b247547db";

const isCheckpointPrefix = (path: string): boolean =>
  existsSync(`${path}.index`) || /[?*]-of-\d+$|\*$/.test(path) || existsSync(`${path}.data-00000-of-00001`);
const openCheckpoint = async (path: string) => (await import("./checkpoint.ts")).openCheckpoint(path);

/** Opens a file of tensors. The format is detected from its first bytes, or else from its extension. */
export async function openArrays(file: string): Promise<ArrayFile> {
  if (existsSync(file) ? statSync(file).isDirectory() : isCheckpointPrefix(file)) return openCheckpoint(file);
  const bytes = openFile(file);
  const head = bytes.subarray(0, 64);
  refuseImpostor(head, file);
  const opening = String.fromCharCode(...head);
  if (opening.startsWith("\x93NUMPY")) return npy(bytes, file);
  if (opening.startsWith("PK\x03\x04")) return npz(bytes, file);
  const known = BY_EXTENSION.get(extname(file).slice(1).toLowerCase());
  if (known) return known(bytes, file);
  if (opening.startsWith("\0\0\0\0{", 4)) return safetensors(bytes, file);
  const ending = Buffer.from(bytes.subarray(Math.max(bytes.length - 8, 0), bytes.length)).toString("hex");
  if (ending === TABLE_MAGIC || CHECKPOINT_FILE.test(file)) return openCheckpoint(file);
  if (/^(?:\xef\xbb\xbf)?\s*[[{]/.test(opening)) return json(bytes, file);
  if (!/[^\P{Cc}\s\x80-\x9f]/u.test(opening)) return csv(bytes, file);
  const formats = ".npy, .npz, safetensors, JSON, CSV and TensorFlow checkpoints";
  return refuse("invalid-file", `${file} is in no known format. Tensors are read from ${formats}.`);
}

/** Opens what a flag gives: a number, `true` or `false`, JSON, `FILE` or `FILE:KEY`. */
export async function openValue(text: string): Promise<ArrayFile> {
  const scalar = parseValue(text);
  if (scalar !== undefined) {
    const value = singleValue(scalar);
    return loneArray(text, "value", value, () => value);
  }
  if (/^[+-]?\d*,\d+$/.test(text)) refuse("usage", `Write the number ${text} with a decimal point and no commas.`);
  const exists = (path: string): boolean => existsSync(path) || isCheckpointPrefix(path);
  if (exists(text)) return openArrays(text);
  if (/^\s*[[{]/.test(text)) return openJson(text, text.length > 40 ? `${text.slice(0, 40)}…` : text);
  // Both a path and a key may hold colons.
  const colon = [...text.matchAll(/(?<=..):/g)].find(({ index }) => exists(text.slice(0, index)))?.index;
  if (colon === undefined) return openArrays(text.replace(/(\.(?:npz|safetensors|json)):.*$/i, "$1"));
  return select(await openArrays(text.slice(0, colon)), text.slice(colon + 1));
}
