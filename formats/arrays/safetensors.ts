import { fail } from "../../compiler/ir/location.ts";
import { decodeElements, encodeElements, type FileArray } from "../bytes/elements.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { CODES, formatHeader, type HeaderEntry, type Metadata, parseHeader } from "./safetensors-header.ts";

/** A safetensors file whose header has been checked. A tensor is copied out only when it is read. */
export interface Safetensors {
  readonly entries: ReadonlyMap<string, HeaderEntry>;
  readonly metadata: Metadata;
  /** The tensor named `key`, if there is one. */
  read(key: string): FileArray | undefined;
}

/** Opens a safetensors file. `name` names it in errors. */
export function parseSafetensors(bytes: RandomAccess, name: string): Safetensors {
  const { entries, metadata, length } = parseHeader(bytes, name);
  const read = (key: string): FileArray | undefined => {
    const entry = entries.get(key);
    if (!entry) return undefined;
    const { code, dtype, shape, begin, end } = entry;
    if (!dtype) {
      const holds = `holds the tensor ${JSON.stringify(key)} as ${code}, which cannot be read`;
      return fail("unsupported-dtype", `${name} ${holds}. Convert it to float32 before saving.`);
    }
    // The copy is aligned, which the elements in the file need not be.
    const { buffer } = new Uint8Array(bytes.subarray(length + begin, length + end));
    return { dtype, shape, data: decodeElements(dtype, buffer) };
  };
  return { entries, metadata, read };
}

/** The bytes of a safetensors file. They do not depend on the order of `arrays`. */
export function formatSafetensors(arrays: ReadonlyMap<string, FileArray>, metadata?: Metadata): Uint8Array {
  const rank = ({ dtype }: FileArray): number => Object.keys(CODES).indexOf(dtype);
  const ordered = [...arrays].sort(([aKey, a], [bKey, b]) => rank(a) - rank(b) || (aKey < bKey ? -1 : 1));
  const bodies = ordered.map(([, array]) => encodeElements(array));
  const entries = new Map<string, HeaderEntry>();
  let end = 0;
  for (const [i, [key, { dtype, shape }]] of ordered.entries()) {
    entries.set(key, { code: CODES[dtype], dtype, shape, begin: end, end: end + bodies[i].length });
    end += bodies[i].length;
  }
  const header = formatHeader(entries, metadata);
  const bytes = new Uint8Array(header.length + end);
  bytes.set(header);
  for (const [i, { begin }] of [...entries.values()].entries()) bytes.set(bodies[i], header.length + begin);
  return bytes;
}
