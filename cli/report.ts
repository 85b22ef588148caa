// What the commands print: results on stdout, and notes and errors on stderr.

import { readFileSync } from "node:fs";
import { isAbsolute, relative } from "node:path";
import { inspect } from "node:util";
import { type ErrorCode, type SourcePosition, TracefuseError } from "../runtime/errors.ts";

export const EXIT_STATUS = { done: 0, failed: 1, usage: 2 } as const;

const EXCERPT_LENGTH = 160;

/** Prints a result. */
export const print = (text: string): void => void process.stdout.write(text.endsWith("\n") ? text : `${text}\n`);

/** Prints anything that is not a result. */
export const note = (text: string): void => void process.stderr.write(`${text}\n`);

export function refuse(code: ErrorCode, reason: string, position?: SourcePosition): never {
  throw new TracefuseError(code, reason, position);
}

/** Turns an `invalid-option` error into a usage error, since on the command line every option comes from a flag. */
export const asUsageError = (error: unknown): unknown =>
  error instanceof TracefuseError && error.code === "invalid-option"
    ? new TracefuseError("usage", error.reason)
    : error;

function excerpt({ file, line, column }: SourcePosition): string {
  try {
    const text = readFileSync(file, "utf8").split(/\r\n?|\n/)[line - 1] ?? "";
    const start = text.length > EXCERPT_LENGTH ? Math.max(column - EXCERPT_LENGTH / 2, 0) : 0;
    return text
      .slice(start, start + EXCERPT_LENGTH)
      .replace(/\p{Cc}/gu, " ")
      .trim();
  } catch {
    // A position in IR text may name a source file that is not on this machine.
    return "";
  }
}

function formatPosition(position: SourcePosition): string {
  const { file, line, column } = position;
  const shorter = isAbsolute(file) ? relative(process.cwd(), file) : file;
  return `  at ${shorter.length < file.length ? shorter : file}:${line}:${column}   ${excerpt(position)}`.trimEnd();
}

/** Prints `error`, and returns the exit status for it. */
export function report(error: unknown): number {
  if (!(error instanceof TracefuseError)) {
    note(`tracefuse failed through a fault of its own. Please report it, with this text:\n${inspect(error)}`);
    return EXIT_STATUS.failed;
  }
  note(`TracefuseError [${error.code}]: ${error.reason}`);
  if (error.position) note(formatPosition(error.position));
  return error.code === "usage" ? EXIT_STATUS.usage : EXIT_STATUS.failed;
}
