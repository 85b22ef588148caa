import type { ErrorCode } from "./errors.ts";

/** Whether the host has Node's modules, as Bun and Deno do too. */
export const inNode = (): boolean => Boolean(globalThis.process?.versions?.node);

/** Explains why `path` could not be read. `systemCode` is such as "ENOENT", and `cause` is the system's message. */
export function explainReadError(
  path: string,
  systemCode: string | undefined,
  cause: string,
): [code: ErrorCode, reason: string] {
  if (systemCode === "ENOENT" || systemCode === "ENOTDIR") return ["file-not-found", `${path} does not exist.`];
  if (systemCode === "EISDIR") return ["invalid-file", `${path} is a folder, not a file.`];
  return ["invalid-file", `Cannot read ${path}: ${cause}.`];
}
