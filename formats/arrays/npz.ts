import { zipSync } from "fflate";
import { LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { FileArray } from "../bytes/elements.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { describeNpy, formatNpy, parseNpy } from "./npy.ts";
import { openZip, type ZipEntry } from "./zip.ts";

/** An .npz file whose directory has been checked. An array is unpacked only when it is read. */
interface Npz {
  /** For each name, a function that reads the array's dtype and shape. */
  readonly entries: ReadonlyMap<string, () => Omit<FileArray, "data">>;
  read(key: string): FileArray | undefined;
}

/** Folders, and the resource forks that macOS adds. */
const IGNORED = /\/$|^__MACOSX\/|(?:^|\/)\.DS_Store$/;
/** The largest tensor, and its header. */
const MAX_ENTRY_BYTES = LIMITS.tensorBytes + 2 ** 16;
/** What can be written without Zip64. */
const MAX_WRITTEN = { entries: 0xffff, bytes: 2 ** 32 - 2 ** 26, name: 0xffff };

/** Opens a NumPy .npz file. `name` names it in errors. */
export function parseNpz(file: RandomAccess, name: string): Npz {
  const members = new Map<string, ZipEntry>();
  for (const entry of openZip(file, name).filter(({ path }) => !IGNORED.test(path))) {
    const key = entry.path.replace(/\.npy$/, "");
    const quoted = JSON.stringify(entry.path);
    if (key === entry.path) {
      const advice = key.endsWith(".pkl") ? "Save a PyTorch model as safetensors." : "Write it with numpy.savez.";
      fail("invalid-file", `${name} is a zip archive, but not an .npz: it holds ${quoted}. ${advice}`);
    }
    if (members.has(key)) fail("invalid-file", `${name} holds ${quoted} twice.`);
    members.set(key, entry);
  }
  const quote = (key: string): string => `${name}, under ${JSON.stringify(key)},`;
  const describe = (key: string, { head, size }: ZipEntry) => describeNpy(head, size, quote(key));
  const read = (key: string): FileArray | undefined => {
    const entry = members.get(key);
    if (!entry) return undefined;
    // Check the size against the array's own header before allocating it.
    describe(key, entry);
    if (entry.size > MAX_ENTRY_BYTES) {
      fail("limit-exceeded", `${quote(key)} holds ${entry.size} bytes. The limit for a tensor is 2 GiB.`);
    }
    return parseNpy(entry.read(), quote(key));
  };
  return { entries: new Map([...members].map(([key, entry]) => [key, () => describe(key, entry)])), read };
}

/** The bytes of an .npz file, as `numpy.savez` or `numpy.savez_compressed` writes it. */
export function formatNpz(arrays: ReadonlyMap<string, FileArray>, compressed = false): Uint8Array {
  const files = [...arrays].map(([key, array]) => [`${key}.npy`, formatNpy(array)] as const);
  const bytes = files.reduce((sum, [, contents]) => sum + contents.length, 0);
  if (files.length > MAX_WRITTEN.entries || bytes > MAX_WRITTEN.bytes) {
    const got = `got ${files.length} arrays of ${bytes} bytes`;
    fail("limit-exceeded", `An .npz is written with up to 65,535 arrays and 4 GB, but ${got}. Use safetensors.`);
  }
  if (files.some(([path]) => new TextEncoder().encode(path).length > MAX_WRITTEN.name)) {
    fail("limit-exceeded", `A name in an .npz may take ${MAX_WRITTEN.name} bytes. Use a shorter one.`);
  }
  // A fixed date makes the bytes depend on the arrays alone.
  return zipSync(Object.fromEntries(files), { level: compressed ? 6 : 0, mtime: new Date(1980, 0, 1) });
}
