import type { OutputRecognizer } from "./write.ts";

const DECLARATIONS_COMMENT = "/** A tensor for a method: its data and shape, or the bare data";

/** Whether `bytes` begin as the weights file of any release does. */
export const isWeightsFile = (bytes: Buffer): boolean => /^TFW[1-9]/.test(bytes.toString("latin1", 0, 4));

/** For each file extension in an artefact, a test of whether tracefuse wrote the file. */
const PARTS: Record<string, (bytes: Buffer) => boolean> = {
  ".js": (bytes) => /^\uFEFF?\/\/ Compiled by tracefuse\./.test(bytes.toString("utf8", 0, 64)),
  ".d.ts": (bytes) => /^\uFEFF?export interface Model \{/.test(String(bytes)) && bytes.includes(DECLARATIONS_COMMENT),
  // The stamp is the name of an exported function, so its length comes before it and the kind 0 after it.
  ".wasm": (bytes) => /^\0asm.*[^ -~]build [0-9a-f]+\0/s.test(bytes.toString("latin1")),
  ".wgsl": (bytes) => /\n\/\/ build [0-9a-f]+\s*$/.test(String(bytes)),
  ".weights.bin": isWeightsFile,
};

/** Every path that an artefact at `stem` may have. */
export const artefactPaths = (stem: string): string[] => Object.keys(PARTS).map((ending) => stem + ending);

export const isArtefactPart: OutputRecognizer = (file, path) => {
  // A weights file may be huge, and its first four bytes are enough.
  const bytes = file.subarray(0, path.endsWith(".bin") ? 4 : file.length);
  return Object.entries(PARTS).some(([ending, isOwn]) => path.endsWith(ending) && isOwn(Buffer.from(bytes)));
};
