import { checkRank } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import { refuseImpostor } from "../bytes/impostors.ts";

// A .npy file opens with a magic string, a version, and a Python dictionary that describes the array.

export interface NpyHeader {
  /** NumPy's name for the element type, such as `<f4`. */
  readonly descriptor: string;
  readonly fortranOrder: boolean;
  readonly shape: readonly number[];
}

const MAGIC = [0x93, ...new TextEncoder().encode("NUMPY")];
const ZIP_MAGIC = [0x50, 0x4b];
const LENGTH_OFFSET = MAGIC.length + 2;
const ALIGNMENT = 64;
const MAX_HEADER_BYTES = 2 ** 20;
// Only a structured dtype makes a header longer than a few hundred bytes, and the start is enough to detect one.
const HEADER_BYTES_READ = 10_000;

function parseDictionary(text: string, name: string): NpyHeader {
  const entry = (key: string, value: string): string | undefined =>
    new RegExp(`['"]${key}['"]\\s*:\\s*${value}`).exec(text)?.[1];
  if (entry("descr", "(\\[)")) {
    fail("unsupported-dtype", `${name} holds a structured array. Save each of its fields as an array of numbers.`);
  }
  const missing = (what: string): never => fail("invalid-file", `${name} has a damaged header, with no valid ${what}.`);
  const descriptor = entry("descr", `['"]([ -&(-~]{1,40}?)['"]`) ?? missing("descr");
  const order = entry("fortran_order", "(True|False)") ?? missing("fortran_order");
  const sizes = (entry("shape", "\\(([^()]*)\\)") ?? missing("shape")).split(",").map((size) => size.trim());
  if (sizes.at(-1) === "") sizes.pop();
  // Python 2 wrote its long integers as 3L.
  const shape = sizes.map((size) => (/^\d{1,15}L?$/.test(size) ? Number.parseInt(size, 10) : missing("shape")));
  checkRank(`${name} has`, shape.length);
  return { descriptor, fortranOrder: order === "True", shape };
}

/** A prefix of a .npy file that includes its whole header. `head(n)` returns up to `n` bytes from the start. */
export function openingOf(head: (length: number) => Uint8Array): Uint8Array {
  const [low = 0, high = 0, ...wider] = head(LENGTH_OFFSET + 4).subarray(LENGTH_OFFSET);
  const isLong = head(LENGTH_OFFSET)[MAGIC.length] > 1 && wider.some(Boolean);
  return head(isLong ? MAX_HEADER_BYTES : LENGTH_OFFSET + 64 + low + 256 * high);
}

/** The header of a .npy file, and the bytes that follow it. */
export function parseHeader(bytes: Uint8Array, name: string): NpyHeader & { readonly body: Uint8Array } {
  const opensWith = (magic: number[]): boolean => bytes.subarray(0, magic.length).every((byte, i) => byte === magic[i]);
  const need = (length: number): void => {
    if (bytes.length < length) fail("invalid-file", `${name} is cut off inside its header, at ${bytes.length} bytes.`);
  };
  refuseImpostor(bytes, name);
  if (!opensWith(MAGIC)) {
    const found = opensWith(ZIP_MAGIC) ? "is a zip archive, such as an .npz" : "does not begin with \\x93NUMPY";
    fail("invalid-file", `${name} is not in the .npy format: it ${found}. Write it with numpy.save.`);
  }
  need(LENGTH_OFFSET + 4);
  const [major, minor] = bytes.subarray(MAGIC.length);
  if (major < 1 || major > 3 || minor !== 0) {
    fail("invalid-file", `${name} is .npy version ${major}.${minor}, but only 1.0, 2.0 and 3.0 are known.`);
  }
  const view = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
  const start = LENGTH_OFFSET + (major === 1 ? 2 : 4);
  const length = major === 1 ? view.getUint16(LENGTH_OFFSET, true) : view.getUint32(LENGTH_OFFSET, true);
  need(start + length);
  // A browser will not decode a view of shared memory, hence the copy.
  const text = new Uint8Array(bytes.subarray(start, start + Math.min(length, HEADER_BYTES_READ)));
  return { ...parseDictionary(new TextDecoder().decode(text), name), body: bytes.subarray(start + length) };
}

/** A version 1.0 header for a row-major array, padded with `spaces` spaces or more so that the data is aligned. */
export function formatHeader(descriptor: string, shape: readonly number[], spaces = 0): Uint8Array {
  const tuple = shape.length === 1 ? `(${shape[0]},)` : `(${shape.join(", ")})`;
  const dictionary = `{'descr': '${descriptor}', 'fortran_order': False, 'shape': ${tuple}, }`;
  const start = LENGTH_OFFSET + 2;
  const length = Math.ceil((start + dictionary.length + spaces + 1) / ALIGNMENT) * ALIGNMENT - start;
  const text = new TextEncoder().encode(`${dictionary.padEnd(length - 1)}\n`);
  return Uint8Array.of(...MAGIC, 1, 0, length & 0xff, length >> 8, ...text);
}
