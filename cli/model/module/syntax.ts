import { pathToFileURL } from "node:url";
import { ts } from "ts-morph";
import { exhaustionError } from "../../../compiler/ir/exhaustion.ts";
import { type SourcePosition, TracefuseError } from "../../../runtime/errors.ts";

function positionAt(source: ts.SourceFile, offset: number): SourcePosition {
  const { line, character } = source.getLineAndCharacterOfPosition(offset);
  return { file: source.fileName, line: line + 1, column: character + 1 };
}

export const positionOf = (node: ts.Node): SourcePosition => positionAt(node.getSourceFile(), node.getStart());

export function syntaxError({ file, start, messageText }: ts.Diagnostic): TracefuseError {
  const reason = ts.flattenDiagnosticMessageText(messageText, " ");
  return new TracefuseError("syntax-error", reason, file && positionAt(file, start ?? 0));
}

/** Runs `job`, and explains a stack overflow. TypeScript recurses on syntax, and a chain of about 700 calls is too deep. */
export function catchStackOverflow<T>(file: string, job: () => T): T {
  try {
    return job();
  } catch (error) {
    if (exhaustionError(error)?.code !== "limit-exceeded") throw error;
    const advice = "Split a long expression into statements, or write it as a loop.";
    throw new TracefuseError("limit-exceeded", `The code of ${file} nests deeper than TypeScript can read. ${advice}`);
  }
}

/** The JavaScript for a TypeScript file, with a source map so that stack traces give the true line and column. */
export function transpile(file: string, text: string): string {
  const { outputText, sourceMapText, diagnostics } = catchStackOverflow(file, () =>
    ts.transpileModule(text, {
      fileName: file,
      reportDiagnostics: true,
      compilerOptions: { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ES2022, sourceMap: true },
    }),
  );
  if (diagnostics?.length) throw syntaxError(diagnostics[0]);
  // A map's sources are URLs, in which a file name with # or % would be misread.
  const map = JSON.stringify({ ...JSON.parse(sourceMapText ?? "{}"), sources: [pathToFileURL(file).href] });
  const url = `data:application/json;base64,${Buffer.from(map).toString("base64")}`;
  return outputText.replace(/(?<=\/\/# sourceMappingURL=).*\s*$/, url);
}
