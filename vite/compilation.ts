import { createHash, randomUUID } from "node:crypto";
import { existsSync, readdirSync, readFileSync, renameSync, rmSync } from "node:fs";
import { join, parse } from "node:path";
import type { Build, Rebuilder } from "../cli/watch/builder.ts";
import type { Dependencies } from "../cli/watch/dependencies.ts";
import type { TracefuseError } from "../runtime/errors.ts";

export function digest(parts: readonly (string | Uint8Array)[]): string {
  const hash = createHash("sha256");
  for (const part of parts) hash.update(part).update("\0");
  return hash.digest("hex").slice(0, 12);
}

export interface CompiledFiles {
  /** Where its files are. */
  readonly folder: string;
  readonly source: string;
  readonly types: string;
}

const UNFINISHED = "unfinished-";

/** Names the folder `out` after its contents, so that no cache can serve an earlier build, and removes the earlier ones. */
function publish(out: string, name: string): CompiledFiles {
  const { dir: cacheFolder } = parse(out);
  const text = (suffix: string): string => readFileSync(join(out, name + suffix), "utf8");
  const source = text(".js");
  const types = text(".d.ts");
  const version = digest(readdirSync(out).map((file) => readFileSync(join(out, file))));
  const folder = join(cacheFolder, version);
  if (!existsSync(folder)) renameSync(out, folder);
  for (const other of readdirSync(cacheFolder).filter((entry) => entry !== version && !entry.startsWith(UNFINISHED))) {
    rmSync(join(cacheFolder, other), { recursive: true, force: true });
  }
  return { folder, source, types };
}

/** One build of a model for Vite, whose files go into a folder under `cacheFolder`. */
export class Compilation {
  readonly #build: Build;
  readonly dependencies: Dependencies;
  readonly result: Promise<CompiledFiles | TracefuseError>;
  succeeded = false;

  constructor(builder: Rebuilder, file: string, flags: readonly string[], cacheFolder: string) {
    const out = join(cacheFolder, UNFINISHED + randomUUID());
    this.#build = builder.start(file, ["compile", file, "--out", out, ...flags]);
    this.dependencies = this.#build.dependencies;
    this.result = this.#build.ended
      .then((failure) => {
        this.succeeded = !failure;
        return failure ?? publish(out, parse(file).name);
      })
      .finally(() => rmSync(out, { recursive: true, force: true }));
    // Nobody may ever await a compilation that a file change started.
    this.result.catch(() => {});
  }

  stop(): Promise<void> {
    return this.#build.stop();
  }
}
