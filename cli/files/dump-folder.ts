import { existsSync, readdirSync, statSync } from "node:fs";
import { join, resolve } from "node:path";
import type { PassDump } from "../../compiler/passes/pass.ts";
import { note, refuse } from "../report.ts";

/** `03-Simplify.ir`, or `predict.03-Simplify.ir` where there are several functions. */
const DUMP_NAME = /^(?:(.*)\.)?(\d{2,})-([A-Za-z]+)\.ir$/;

/** The files of an earlier dump in `folder`: those whose numbers count up from a `00-traced.ir`. */
function earlierDump(folder: string): string[] {
  if (!existsSync(folder)) return [];
  const next = new Map<string | undefined, number>();
  return readdirSync(folder)
    .sort(new Intl.Collator("en", { numeric: true }).compare)
    .filter((name) => {
      const [, owner, number, pass] = DUMP_NAME.exec(name) ?? [];
      const expected = next.get(owner) ?? 0;
      if (Number(number) !== expected || !(expected === 0 ? /^traced$/ : /^[A-Z]/).test(pass)) return false;
      next.set(owner, expected + 1);
      return true;
    })
    .map((name) => join(folder, name));
}

/** The value of `--dump`. It gathers the text after each pass, and writes all the files at once. */
export class DumpFolder {
  readonly #path: string;
  readonly #functions = new Map<string, Pick<PassDump, "pass" | "text">[]>();

  constructor(path: string) {
    this.#path = path;
  }

  /** The option `dump`. Of a function that is compiled twice, the last compilation counts. */
  readonly record = ({ pass, text, graph }: PassDump): void => {
    if (pass === "traced") this.#functions.set(graph.name, []);
    this.#functions.get(graph.name)?.push({ pass, text });
  };

  /** Does `job` on `model` and writes the folder, even if the job fails: that is when a dump is wanted most. */
  async writeAfter(job: () => Promise<void>, model: string): Promise<void> {
    if (this.#path === "") refuse("usage", "--dump needs the name of a folder.");
    if (existsSync(this.#path) && !statSync(this.#path).isDirectory()) {
      refuse("write-failed", `Cannot dump to ${this.#path}: it exists, and is not a folder.`);
    }
    try {
      await job();
    } finally {
      if (this.#functions.size > 0) await this.#write(model);
    }
  }

  async #write(model: string): Promise<void> {
    // This class is loaded for --help too, which needs no writer.
    const { writeFiles } = await import("./write.ts");
    const files = new Map<string, string>();
    for (const [name, steps] of this.#functions) {
      const owner = this.#functions.size > 1 ? `${encodeURIComponent(name)}.` : "";
      for (const [i, { pass, text }] of steps.entries()) {
        files.set(join(this.#path, `${owner}${String(i).padStart(2, "0")}-${pass}.ir`), text);
      }
    }
    const stale = earlierDump(this.#path).filter((path) => !files.has(path) && resolve(path) !== resolve(model));
    writeFiles(files, model, stale);
    note(`wrote ${files.size} files of IR to ${this.#path}`);
  }
}
