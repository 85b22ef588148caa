import { existsSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type FSWatcher, watch } from "chokidar";
import type { Inputs } from "./inputs.ts";

// Folders are watched and not files, since an editor saves by replacing a file, and an input may not exist yet. An
// event only prompts a look at the stamps, so one that is spurious, repeated or early does no harm.

// Changes count once they have rested for this long, which joins a burst and waits out a file that is being written.
const REST_MILLISECONDS = 100;

function throughLinks(path: string): string[] {
  try {
    return [path, realpathSync(path)];
  } catch {
    return [path];
  }
}

/** `path`, or the first folder on the way to it that does not exist. */
const firstMissing = (path: string): string =>
  dirname(path) === path || existsSync(dirname(path)) ? path : firstMissing(dirname(path));

/** Waits for the inputs of one build to change. */
export class InputWatcher {
  readonly #inputs: Inputs;
  readonly #onChange: (paths: string[]) => void;
  readonly #onError: (error: Error) => void;
  #folders: FSWatcher | undefined;
  #watched = "";
  #timer: NodeJS.Timeout | undefined;
  #lastSeen = "";

  /** Calls `onChange` at most once. `inputs` may go on growing. */
  constructor(inputs: Inputs, onChange: (paths: string[]) => void, onError: (error: Error) => void) {
    this.#inputs = inputs;
    this.#onChange = onChange;
    this.#onError = onError;
    inputs.on("added", this.#lookSoon);
    this.#lookSoon();
  }

  close(): void {
    this.#inputs.off("added", this.#lookSoon);
    clearTimeout(this.#timer);
    this.#folders?.close();
  }

  readonly #lookSoon = (): void => {
    this.#timer ??= setTimeout(() => this.#look(), REST_MILLISECONDS);
  };

  #look(): void {
    const changes = this.#inputs.changes();
    const seen = JSON.stringify([...changes]);
    if (changes.size > 0 && seen === this.#lastSeen) {
      this.close();
      return this.#onChange([...changes.keys()]);
    }
    this.#lastSeen = seen;
    this.#timer = undefined;
    if (changes.size > 0) this.#lookSoon();
    else this.#watchFolders();
  }

  #watchFolders(): void {
    const entries = new Set([...this.#inputs.files, ...this.#inputs.folders].flatMap(throughLinks).map(firstMissing));
    const listed = this.#inputs.folders.filter(existsSync);
    const folders = new Set([...[...entries].map(dirname), ...listed]);
    const watched = JSON.stringify([...entries, ...folders]);
    if (watched === this.#watched) return;
    this.#watched = watched;
    this.#folders?.close();
    const matters = (path: string): boolean => folders.has(path) || entries.has(path) || listed.includes(dirname(path));
    this.#folders = watch([...folders], { depth: 0, ignoreInitial: true, ignored: (path) => !matters(resolve(path)) })
      // Whatever changed while the watch was being set up is found then.
      .on("ready", this.#lookSoon)
      .on("raw", this.#lookSoon)
      .on("all", this.#lookSoon)
      .on("error", (error) => this.#onError(error as Error));
  }
}
