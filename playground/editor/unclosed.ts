// The worker's parser lets a string run over line ends, so it reports a missing quote at the next quote in the file.
// CodeMirror's parser ends a string with its line, and can say where the mistake is.

import { typescriptLanguage } from "@codemirror/lang-javascript";
import type { SourcePosition } from "../../runtime/errors.ts";
import { type Failure, MODEL_FILE } from "../protocol.ts";

/** The syntax nodes that hold text and not code, each with the pattern of a complete one. */
const LITERALS: Partial<Record<string, { complete: RegExp; message: string }>> = {
  String: { complete: /^(["'])(?:\\.|[^\\])*\1$/s, message: "This string has no closing quote." },
  TemplateString: { complete: /^`(?:\\.|[^\\])*`$/s, message: "This template string has no closing backtick." },
  RegExp: { complete: /^\/(?:\\.|[^\\])*\/\w*$/, message: "This regular expression has no closing slash." },
  BlockComment: { complete: /^\/\*.*\*\/$/s, message: "This comment has no closing */." },
  LineComment: { complete: /^/, message: "" },
};

interface Literal {
  readonly from: number;
  readonly to: number;
  readonly problem: string | undefined;
}

function literalsIn(source: string): Literal[] {
  const literals: Literal[] = [];
  typescriptLanguage.parser.parse(source).iterate({
    enter({ name, from, to }) {
      const kind = LITERALS[name];
      if (kind)
        literals.push({ from, to, problem: kind.complete.test(source.slice(from, to)) ? undefined : kind.message });
      return !kind;
    },
  });
  return literals;
}

/** The offset of the innermost bracket that has no partner, among brackets of the kind that is short of closing ones. */
function unclosedBracket(source: string, literals: readonly Literal[]): number | undefined {
  const code = source.split("");
  for (const { from, to } of literals) code.fill(" ", from, to);
  for (const [opening, closing] of ["()", "[]", "{}"]) {
    const open: number[] = [];
    for (const [offset, character] of code.entries()) {
      if (character === opening) open.push(offset);
      if (character === closing) open.pop();
    }
    if (open.length > 0) return open.at(-1);
  }
  return undefined;
}

function positionAt(source: string, offset: number): SourcePosition {
  const lines = source.slice(0, offset).split("\n");
  return { file: MODEL_FILE, line: lines.length, column: lines[lines.length - 1].length + 1 };
}

/** If the syntax error `failure` comes of something that `source` opens and never closes, returns one that says so. */
export function blameUnclosed(failure: Failure, source: string): Failure {
  if (failure.code !== "syntax-error") return failure;
  const reportedLine = failure.position?.line ?? Number.POSITIVE_INFINITY;
  const literals = literalsIn(source);
  const unclosed = literals.find(({ problem }) => problem);
  if (unclosed?.problem) {
    const position = positionAt(source, unclosed.from);
    return position.line <= reportedLine ? { ...failure, message: unclosed.problem, position } : failure;
  }
  // Which of several nested brackets lacks its partner is a guess, so the parser's position stays.
  const bracket = unclosedBracket(source, literals);
  if (bracket === undefined) return failure;
  const { line } = positionAt(source, bracket);
  if (line >= reportedLine) return failure;
  return { ...failure, message: `${failure.message}\nThe "${source[bracket]}" on line ${line} is never closed.` };
}
