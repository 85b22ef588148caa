import { createHash } from "node:crypto";
import { existsSync, readdirSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import type { PassDump } from "../../compiler/passes/pass.ts";
import { note, refuse, report } from "../report.ts";
import type { OutputRecognizer } from "./write.ts";

/** `03-Simplify.ir`, or `predict.03-Simplify.ir` where there are several functions. */
const DUMP_NAME = /^(?:.*\.)?\d{2,}-[A-Za-z]+\.ir$/;

/** A dump ends in a hash of its name and text. If the user edits or copies it, the hash is wrong, and the file is kept. */
const signatureOf = (name: string, text: string): string =>
  `// dump ${createHash("sha256").update(name).update(text).digest("hex").slice(0, 16)}\n`;

const isDump: OutputRecognizer = (file, path) => {
  const text = new TextDecoder().decode(file.subarray(0, file.length));
  return text.endsWith(signatureOf(basename(path), text.slice(0, text.lastIndexOf("// dump "))));
};

/** The value of `--dump`. It gathers the text after each pass, and writes all the files at once. */
export class DumpFolder {
  readonly #path: string;
  readonly #functions = new Map<string, Pick<PassDump, "pass" | "text">[]>();

  constructor(path: string) {
    this.#path = path;
  }

  /** The callback for the compiler option `dump`. If a function is compiled twice, the last compilation is kept. */
  readonly record = ({ pass, text, graph }: PassDump): void => {
    if (pass === "traced") this.#functions.set(graph.name, []);
    this.#functions.get(graph.name)?.push({ pass, text });
  };

  /** Runs `job` and then writes the folder, even if the job fails: that is when a dump is most useful. */
  async writeAfter(job: () => Promise<void>): Promise<void> {
    if (this.#path === "") refuse("usage", "--dump needs the name of a folder.");
    if (existsSync(this.#path) && !statSync(this.#path).isDirectory()) {
      refuse("write-failed", `Cannot dump to ${this.#path}: it exists, and is not a folder.`);
    }
    try {
      await job();
    } catch (error) {
      // A dump that cannot be written must not hide why the job failed.
      await this.#write().catch(report);
      throw error;
    }
    await this.#write();
  }

  async #write(): Promise<void> {
    if (this.#functions.size === 0) return;
    // This class is loaded for --help too, which needs no writer.
    const { writeFiles } = await import("./write.ts");
    const files = new Map<string, string>();
    for (const [name, steps] of this.#functions) {
      const owner = this.#functions.size > 1 ? `${encodeURIComponent(name)}.` : "";
      for (const [i, { pass, text }] of steps.entries()) {
        const file = `${owner}${String(i).padStart(2, "0")}-${pass}.ir`;
        files.set(join(this.#path, file), text + signatureOf(file, text));
      }
    }
    const names = existsSync(this.#path) ? readdirSync(this.#path).filter((name) => DUMP_NAME.test(name)) : [];
    writeFiles(files, { isOwn: isDump, earlier: names.map((name) => join(this.#path, name)) });
    note(`wrote ${files.size} files of IR to ${this.#path}`);
  }
}
