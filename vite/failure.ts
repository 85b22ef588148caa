import { readFileSync } from "node:fs";
import type { SourcePosition, TracefuseError } from "../runtime/errors.ts";

const CONTEXT_LINES = 2;
const LONGEST_LINE = 200;

function frameOf({ file, line, column }: SourcePosition): string | undefined {
  try {
    const first = Math.max(line - CONTEXT_LINES, 1);
    const lines = readFileSync(file, "utf8")
      .split(/\r\n?|\n/)
      .slice(first - 1, line + CONTEXT_LINES);
    const row = (label: number | string, text: string): string =>
      `${String(label).padStart(String(line + CONTEXT_LINES).length)} | ${text.slice(0, LONGEST_LINE)}`;
    const caret = (text: string): string => row("", `${text.slice(0, column - 1).replace(/[^\t]/g, " ")}^`);
    return lines.flatMap((text, i) => [row(first + i, text), ...(first + i === line ? [caret(text)] : [])]).join("\n");
  } catch {
    // A position in IR text may name a source file that is not on this machine.
    return undefined;
  }
}

/** The failure of `model`, in the form that Vite prints and shows in its overlay. */
export function viteError({ code, reason, position }: TracefuseError, model: string): Error {
  const place = position ? { id: position.file, loc: position, frame: frameOf(position) } : { id: model };
  // The plugin's own stack would only bury the user's line.
  return Object.assign(new Error(`TracefuseError [${code}]: ${reason}`), place, { plugin: "tracefuse", stack: "" });
}
