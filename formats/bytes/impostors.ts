import { fail } from "../../compiler/ir/location.ts";

/** Files that a bad download leaves in place of weights: a pattern for their first bytes, and the error message. */
const IMPOSTORS: readonly (readonly [RegExp, string])[] = [
  [/^version https:\/\/git-lfs/, 'is a Git LFS pointer, not the file itself. Fetch that with "git lfs pull".'],
  [/^\s*<(?:!doctype html|html)/i, "is a web page, not the file itself. Download it again from its raw address."],
];

/** Throws if the file is empty, a Git LFS pointer or a web page. `name` names it in errors. */
export function refuseImpostor(bytes: Uint8Array, name: string): void {
  if (bytes.length === 0) fail("invalid-file", `${name} is empty.`);
  const opening = String.fromCharCode(...bytes.subarray(0, 64));
  for (const [pattern, verdict] of IMPOSTORS) if (pattern.test(opening)) fail("invalid-file", `${name} ${verdict}`);
}
