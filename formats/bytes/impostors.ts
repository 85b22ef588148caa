import { fail } from "../../compiler/ir/location.ts";

/** What is often found in place of a weights file: how it begins, and what to say of it. */
const IMPOSTORS: readonly (readonly [RegExp, string])[] = [
  [/^version https:\/\/git-lfs/, 'is a Git LFS pointer, not the file itself. Fetch that with "git lfs pull".'],
  [/^\s*<(?:!doctype html|html)/i, "is a web page, not the file itself. Download it again from its raw address."],
];

/** Throws if the file is empty, or stands in for the one that was meant. `name` is what errors call it. */
export function refuseImpostor(bytes: Uint8Array, name: string): void {
  if (bytes.length === 0) fail("invalid-file", `${name} is empty.`);
  const opening = String.fromCharCode(...bytes.subarray(0, 64));
  for (const [pattern, verdict] of IMPOSTORS) if (pattern.test(opening)) fail("invalid-file", `${name} ${verdict}`);
}
