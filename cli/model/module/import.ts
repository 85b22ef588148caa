import { register } from "node:module";
import { pathToFileURL } from "node:url";
import { ts } from "ts-morph";
import { type SourcePosition, TracefuseError } from "../../../runtime/errors.ts";
import { portForModules } from "../../files/reads.ts";
import { isRecording } from "../../watch/recorder.ts";
import { asModelError, thrownAt } from "./blame.ts";
import type { Transpiled } from "./hooks.ts";
import type { TypedModel } from "./program.ts";
import { positionOf, syntaxError, transpile } from "./syntax.ts";

/** An error as it comes from the thread of the hooks, which keeps its fields but not its class. */
type LoadError = Error & Partial<Omit<TracefuseError, "name">> & { specifier?: string; parentURL?: string };

const MISSING_EXPORT = /module '(.*)' does not provide an export named '(.*)'/;

/** Whether a diagnostic of the checker is one that JavaScript has too: a grammar error, or a name declared twice. */
const isEarlyError = ({ code }: ts.Diagnostic): boolean => code < 2000 || [2300, 2323, 2393, 2451, 2528].includes(code);

/** The first import from `specifier` in `files`, or the first that mentions `name`. */
function findImport(files: readonly ts.SourceFile[], specifier: string, name?: string): SourcePosition | undefined {
  const mention = (node: ts.Node): ts.Node | undefined =>
    ts.isIdentifier(node) && node.text === name ? node : node.forEachChild(mention);
  for (const statement of files.flatMap((file) => file.statements)) {
    if (!ts.isImportDeclaration(statement) && !ts.isExportDeclaration(statement)) continue;
    const from = statement.moduleSpecifier;
    if (!from || !ts.isStringLiteral(from) || from.text !== specifier) continue;
    const node = name === undefined || name === "default" ? from : mention(statement);
    if (node) return positionOf(node);
  }
  return undefined;
}

/** Node gives no position for a module that does not parse or link, so it is looked up in the program. */
function explain(thrown: unknown, file: string, { program, files }: TypedModel): TracefuseError {
  if (!(thrown instanceof Error)) return asModelError(thrown, `Loading ${file}`);
  const { name, message, code, reason, position, specifier, parentURL } = thrown as LoadError;
  if (name === "TracefuseError" && code && reason) return new TracefuseError(code, reason, position);
  if (specifier !== undefined) {
    const importer = files.filter(({ fileName }) => pathToFileURL(fileName).href === parentURL);
    const cause = message.replace(/ imported from .*/s, "");
    return new TracefuseError(
      "load-failed",
      `Cannot import "${specifier}": ${cause}.`,
      findImport(importer, specifier),
    );
  }
  const [, from, missing] = MISSING_EXPORT.exec(message) ?? [];
  if (from) {
    const cause = `"${from}" exports no value named ${missing}.`;
    return new TracefuseError("load-failed", cause, findImport(files, from, missing));
  }
  if (name !== "SyntaxError" || thrownAt(thrown)) return asModelError(thrown, `Loading ${file}`);
  const [diagnostic] = [
    ...files.flatMap((source) => program.getSyntacticDiagnostics(source)),
    ...files.flatMap((source) => program.getSemanticDiagnostics(source).filter(isEarlyError)),
  ];
  return diagnostic ? syntaxError(diagnostic) : new TracefuseError("syntax-error", `Cannot load ${file}: ${message}.`);
}

/** Runs the module. Its `exports` are wrapped in an object, because a promise would call an export named `then`. */
export async function importModel(file: string, source: TypedModel): Promise<{ exports: Record<string, unknown> }> {
  const typed = source.files.filter(({ fileName }) => /\.m?ts$/.test(fileName));
  const transpiled: Transpiled = new Map(
    typed.map(({ fileName, text }) => [pathToFileURL(fileName).href, transpile(fileName, text)]),
  );
  process.setSourceMapsEnabled(true);
  const loaded = portForModules();
  const data = { transpiled, isRecording: isRecording(), loaded };
  register("./hooks.js", import.meta.url, { data, transferList: [loaded] });
  try {
    return await new Promise((resolve, reject) => {
      const stalled = new TracefuseError("invalid-model", `${file} awaits a promise that never settles.`);
      const onIdle = (): void => reject(stalled);
      process.once("beforeExit", onIdle).once("uncaughtException", reject);
      const wrapper = `export * as exports from ${JSON.stringify(pathToFileURL(source.entry.fileName))};`;
      import(`data:text/javascript,${encodeURIComponent(wrapper)}`)
        .then(resolve, reject)
        .finally(() => process.off("beforeExit", onIdle).off("uncaughtException", reject));
    });
  } catch (error) {
    throw explain(error, file, source);
  }
}
