import { checkLimit, checkRank, LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { formatShape } from "../../compiler/ir/types.ts";
import { elementCount } from "../../runtime/arrays.ts";
import { type FileDType, widthOf } from "../bytes/elements.ts";
import { refuseImpostor } from "../bytes/impostors.ts";
import type { RandomAccess } from "../bytes/random-access.ts";

// A safetensors file is a 64-bit length, that many bytes of JSON that describe the tensors, and then their elements,
// with no gap and no overlap.

/** One tensor. `begin` and `end` count bytes from the end of the header. */
export interface HeaderEntry {
  /** The format's name for the element type, such as `F32`. */
  readonly code: string;
  /** Missing where the element type is one that cannot be read. */
  readonly dtype: FileDType | undefined;
  readonly shape: readonly number[];
  readonly begin: number;
  readonly end: number;
}

export type Metadata = Readonly<Record<string, string>>;

interface SafetensorsHeader {
  readonly entries: ReadonlyMap<string, HeaderEntry>;
  readonly metadata: Metadata;
  /** Where in the file the elements begin. */
  readonly length: number;
}

/** In the order in which the format's own writer lays them out: widest first, which keeps every tensor aligned. */
export const CODES: Readonly<Record<FileDType, string>> = {
  uint64: "U64",
  int64: "I64",
  float64: "F64",
  complex64: "C64",
  float32: "F32",
  uint32: "U32",
  int32: "I32",
  bfloat16: "BF16",
  float16: "F16",
  uint16: "U16",
  int16: "I16",
  int8: "I8",
  uint8: "U8",
  bool: "BOOL",
};

const DTYPE_OF_CODE = new Map(Object.entries(CODES).map(([dtype, code]) => [code, dtype as FileDType]));
const METADATA_KEY = "__metadata__";
const PREFIX_BYTES = 8;

const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);
const isCounts = (value: unknown): value is number[] =>
  Array.isArray(value) && value.every((count) => Number.isSafeInteger(count) && count >= 0 && !Object.is(count, -0));
const damaged = (name: string, fault: string): never => fail("invalid-file", `${name} has a damaged header: ${fault}.`);

function headerBytes(bytes: RandomAccess, name: string): Uint8Array {
  const head = bytes.subarray(0, 64);
  refuseImpostor(head, name);
  if (bytes.length <= PREFIX_BYTES) {
    fail("invalid-file", `${name} is cut off before its header, at ${bytes.length} bytes.`);
  }
  const claimed = new DataView(head.buffer, head.byteOffset).getBigUint64(0, true);
  const available = bytes.length - PREFIX_BYTES;
  const opensObject = String.fromCharCode(head[PREFIX_BYTES]) === "{";
  if (claimed > available) {
    const fault = opensObject ? "is cut off" : "is not in the safetensors format";
    fail("invalid-file", `${name} ${fault}: it claims a header of ${claimed} bytes, but ${available} follow.`);
  }
  checkLimit(Number(claimed), LIMITS.safetensorsHeaderBytes, () => `The header of ${name} takes ${claimed} bytes`);
  // A browser will not decode a view of shared memory, hence the copy.
  return new Uint8Array(bytes.subarray(PREFIX_BYTES, PREFIX_BYTES + Number(claimed)));
}

/** How many fields the JSON object in `text` has. `JSON.parse` does not tell, as it drops a repeated one. */
function countFields(text: string): number {
  let fields = 0;
  let depth = 0;
  let inString = false;
  for (let i = 0; i < text.length; i++) {
    if (text[i] === "\\") i++;
    else if (text[i] === '"') inString = !inString;
    else if (inString) continue;
    else if (text[i] === "{") depth++;
    else if (text[i] === "}") depth--;
    else if (text[i] === ":" && depth === 1) fields++;
  }
  return fields;
}

function parseFields(bytes: Uint8Array, name: string): Record<string, unknown> {
  let text: string;
  let fields: unknown;
  try {
    text = new TextDecoder("utf-8", { fatal: true }).decode(bytes);
    fields = JSON.parse(text);
  } catch {
    return damaged(name, "it is not JSON in UTF-8");
  }
  if (!isRecord(fields)) return damaged(name, "it is not a JSON object");
  if (countFields(text) !== Object.keys(fields).length) damaged(name, "two of its tensors have the same name");
  return fields;
}

function parseEntry(key: string, field: unknown, name: string): HeaderEntry {
  const tensor = `the tensor ${JSON.stringify(key)}`;
  const lacks = (what: string): never => damaged(name, `${tensor} has no valid ${what}`);
  const { dtype: code, shape, data_offsets: offsets } = isRecord(field) ? field : lacks("description");
  if (typeof code !== "string" || !/^\w{1,40}$/.test(code)) return lacks("dtype");
  if (!isCounts(shape)) return lacks("shape");
  if (!isCounts(offsets) || offsets.length !== 2 || offsets[0] > offsets[1]) return lacks("data_offsets");
  checkRank(`${name} gives ${tensor}`, shape.length);
  if (!Number.isSafeInteger(elementCount(shape.filter(Boolean)))) lacks("shape");
  const dtype = DTYPE_OF_CODE.get(code);
  const [begin, end] = offsets;
  const needed = dtype ? elementCount(shape) * widthOf(dtype) : end - begin;
  if (needed !== end - begin) {
    damaged(name, `${tensor} is ${dtype}${formatShape(shape)}, which takes ${needed} bytes, but has ${end - begin}`);
  }
  return { code, dtype, shape, begin, end };
}

function checkLayout(entries: SafetensorsHeader["entries"], available: number, name: string): void {
  let reached = 0;
  let previous = "";
  for (const [key, { begin, end }] of [...entries].sort(([, a], [, b]) => a.begin - b.begin || a.end - b.end)) {
    const tensor = `the tensor ${JSON.stringify(key)}`;
    if (end > available) {
      fail(
        "invalid-file",
        `${name} is cut off: ${tensor} needs ${end} bytes after the header, but ${available} follow.`,
      );
    }
    if (begin < reached) damaged(name, `${tensor} overlaps ${previous}`);
    if (begin > reached) damaged(name, `the ${begin - reached} bytes before ${tensor} belong to none`);
    reached = end;
    previous = tensor;
  }
  if (reached < available) {
    fail(
      "invalid-file",
      `${name} is longer than it should be: its tensors take ${reached} bytes, but ${available} follow.`,
    );
  }
}

/** The header of a safetensors file, checked against the file's length. `name` names it in errors. */
export function parseHeader(bytes: RandomAccess, name: string): SafetensorsHeader {
  const json = headerBytes(bytes, name);
  const fields = parseFields(json, name);
  const metadata = fields[METADATA_KEY] ?? {};
  if (!isRecord(metadata) || Object.values(metadata).some((value) => typeof value !== "string")) {
    damaged(name, `${METADATA_KEY} is not an object of strings`);
  }
  const keys = Object.keys(fields).filter((key) => key !== METADATA_KEY);
  const entries = new Map(keys.map((key) => [key, parseEntry(key, fields[key], name)]));
  const length = PREFIX_BYTES + json.length;
  checkLayout(entries, bytes.length - length, name);
  return { entries, metadata: metadata as Metadata, length };
}

/** A header, padded so that the elements are aligned. */
export function formatHeader(entries: SafetensorsHeader["entries"], metadata?: Metadata): Uint8Array {
  if (entries.has(METADATA_KEY)) {
    fail("invalid-argument", `A safetensors file keeps the name ${METADATA_KEY} for itself. Rename that tensor.`);
  }
  const fields = [...entries].map(([key, { code, shape, begin, end }]) => {
    return `${JSON.stringify(key)}:${JSON.stringify({ dtype: code, shape, data_offsets: [begin, end] })}`;
  });
  if (metadata) fields.unshift(`"${METADATA_KEY}":${JSON.stringify(metadata)}`);
  const json = new TextEncoder().encode(`{${fields}}`);
  const length = Math.ceil(json.length / 8) * 8;
  const bytes = new Uint8Array(PREFIX_BYTES + length).fill(" ".charCodeAt(0));
  new DataView(bytes.buffer).setBigUint64(0, BigInt(length), true);
  bytes.set(json, PREFIX_BYTES);
  return bytes;
}
