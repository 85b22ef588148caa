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

/** `error`, as wrong usage if it blames an option: here every option came from a flag. */
export const blameFlags = (error: unknown): unknown =>
  error instanceof TracefuseError && error.code === "invalid-option"
    ? new TracefuseError("usage", error.reason)
    : error;

/** `The names are a, b.`, to end a message about a name that is not among them. */
export const choices = (plural: string, names: readonly string[]): string =>
  names.length > 0 ? `Its ${plural} are: ${names.join(", ")}.` : `It has no ${plural}.`;

export const counted = (count: number, noun: string): string =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatBytes = (bytes: number): string =>
  bytes < 1e3 ? `${bytes} B` : bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} KB` : `${(bytes / 1e6).toFixed(1)} MB`;

function excerpt({ file, line, column }: SourcePosition): string {
  try {
    const text = readFileSync(file, "utf8").split(/\r\n?|\n/)[line - 1] ?? "";
    const start = text.length > EXCERPT_LENGTH ? Math.max(column - EXCERPT_LENGTH / 2, 0) : 0;
    return text
      .slice(start, start + EXCERPT_LENGTH)
      .replace(/\p{Cc}/gu, " ")
      .trim();
  } catch {
    // IR text remembers the lines of a source that need not be here.
    return "";
  }
}

function formatPosition(position: SourcePosition): string {
  const { file, line, column } = position;
  const near = isAbsolute(file) ? relative(process.cwd(), file) : file;
  return `  at ${near.length < file.length ? near : file}:${line}:${column}   ${excerpt(position)}`.trimEnd();
}

/** Prints `error`, and gives the exit status for it. */
export function report(error: unknown): number {
  if (!(error instanceof TracefuseError)) {
    note(`tracefuse failed through a fault of its own. Please report it, with this text:\n${inspect(error)}`);
    return EXIT_STATUS.failed;
  }
  note(`TracefuseError [${error.code}]: ${error.reason}`);
  if (error.position) note(formatPosition(error.position));
  return error.code === "usage" ? EXIT_STATUS.usage : EXIT_STATUS.failed;
}
