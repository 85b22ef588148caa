import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, relative, resolve } from "node:path";
import { TracefuseError } from "../runtime/errors.ts";

// TypeScript finds no file for `./model.ts?tracefuse`, and then looks for an ambient module whose pattern fits. So each
// import gets a block `declare module "*/model.ts?tracefuse"`, under a comment that says what it was made for. Vite
// compiles only what a page asks for, so the blocks of earlier runs stay for as long as their imports do.

const HEADER =
  "// The types of the models that this project imports, written by tracefuse/vite. Keep it in version control.\n";
const BLOCK = /^\/\/ (\{.*\})\r?\ndeclare module .* \{\r?\n([\s\S]*?)^\}/gm;

interface ModelDeclaration {
  /** The end of the specifier, from the name of the file on. */
  readonly ending: string;
  readonly model: string;
  readonly importers: readonly string[];
  /** Indented, so that only the block's own brace begins a line. */
  readonly body: string;
}

function textOf(file: string): string {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

function parseEntries(text: string): ModelDeclaration[] {
  return [...text.matchAll(BLOCK)].flatMap(([, facts, body]) => {
    try {
      const { ending, model, importers } = JSON.parse(facts);
      return [{ ending, model, importers: [...importers], body: body.replaceAll("\r\n", "\n") }];
    } catch {
      // A merge may have garbled it. It comes back when its model is next compiled.
      return [];
    }
  });
}

/** What the user has added to the file, which stays at its top. The markers of a merge conflict do not. */
function additionsIn(text: string): string {
  const rest = text.replace(HEADER.trim(), "").replace(BLOCK, "");
  const additions = rest
    .replace(/^[<=>|]{7}.*/gm, "")
    .replaceAll("\r\n", "\n")
    .trim();
  return additions && `${additions}\n\n`;
}

/** An import with the same ending as `entry` but different types, which one pattern cannot tell apart. */
const conflictOf = (
  { ending, body }: ModelDeclaration,
  entries: readonly ModelDeclaration[],
): ModelDeclaration | undefined => entries.find((other) => other.ending === ending && other.body !== body);

/** At most one of the entries with one ending gets a pattern that an import can match. */
function patternOf(entry: ModelDeclaration, entries: readonly ModelDeclaration[]): string {
  const { model, ending } = entry;
  // It is better to have no types than to have another model's.
  if (conflictOf(entry, entries)) return `ambiguous:${model}:${ending}`;
  const isRepeated = entries.some((other) => other.ending === ending && other.model < model);
  return isRepeated ? `repeated:${model}:${ending}` : `*/${ending}`;
}

function blockOf(entry: ModelDeclaration, entries: readonly ModelDeclaration[]): string {
  const { body, ...facts } = entry;
  return `\n// ${JSON.stringify(facts)}\ndeclare module ${JSON.stringify(patternOf(entry, entries))} {\n${body}}\n`;
}

export class TypesFile {
  readonly #path: string;
  readonly #warn: (message: string) => void;

  constructor(path: string, warn: (message: string) => void) {
    this.#path = path;
    this.#warn = warn;
  }

  /** Gives `types` to the import of `model` by `specifier` in `importer`. */
  declare(specifier: string, model: string, importer: string, types: string): void {
    const before = textOf(this.#path);
    if (before.trim() !== "" && !before.includes(HEADER.trim())) {
      throw new TracefuseError("write-failed", `${this.#path} was not written by tracefuse. Name another file as dts.`);
    }
    const ending = specifier.replace(/^[^?]*\//, "");
    const modelPath = this.#relativePath(model);
    const earlier = parseEntries(before).flatMap((entry) => this.#stillImported(entry));
    const isThis = (entry: ModelDeclaration): boolean => entry.ending === ending && entry.model === modelPath;
    const importers = [...new Set([...(earlier.find(isThis)?.importers ?? []), this.#relativePath(importer)])].sort();
    const entry = { ending, model: modelPath, importers, body: types.replace(/^(?=.)/gm, "  ") };
    const entries = [...earlier.filter((other) => !isThis(other)), entry];

    const conflict = conflictOf(entry, entries);
    if (conflict) {
      const advice = `Label one import, as in "${ending.replace(/\?.*/, "")}?tracefuse=other"`;
      this.#warn(`TypeScript cannot tell ${modelPath} from ${conflict.model}, so neither has types. ${advice}.`);
    }
    const blocks = entries.map((each) => blockOf(each, entries));
    const text = additionsIn(before) + HEADER + blocks.sort().join("");
    if (text === before.replaceAll("\r\n", "\n")) return;
    try {
      mkdirSync(dirname(this.#path), { recursive: true });
      writeFileSync(this.#path, text);
    } catch (error) {
      this.#warn(`Cannot write the types of the models: ${(error as Error).message}`);
    }
  }

  #relativePath(file: string): string {
    return relative(dirname(this.#path), file).replaceAll("\\", "/");
  }

  #stillImported(entry: ModelDeclaration): ModelDeclaration[] {
    const absolute = (file: string): string => resolve(dirname(this.#path), file);
    const mentions = (importer: string): boolean => {
      const text = textOf(absolute(importer));
      return ['"', "'", "`"].some((quote) => text.includes(entry.ending + quote));
    };
    const importers = entry.importers.filter(mentions);
    return importers.length > 0 && existsSync(absolute(entry.model)) ? [{ ...entry, importers }] : [];
  }
}
