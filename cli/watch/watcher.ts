import { existsSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { type FSWatcher, watch } from "chokidar";
import type { Dependencies } from "./dependencies.ts";

// Folders are watched and not files, since an editor saves by replacing a file, and an input may not exist yet. An
// event only triggers a comparison of stamps, so one that is spurious, repeated or early does no harm.

// A change is reported once the stamps are stable for this long. That merges a burst, and waits for a write to finish.
const DEBOUNCE_MILLISECONDS = 100;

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

/** Waits for the dependencies of one build to change. */
export class DependencyWatcher {
  readonly #dependencies: Dependencies;
  readonly #onChange: (paths: string[]) => void;
  readonly #onError: (error: Error) => void;
  #folders: FSWatcher | undefined;
  #watched = "";
  #timer: NodeJS.Timeout | undefined;
  #lastSeen = "";

  /** Calls `onChange` at most once. `dependencies` may go on growing. */
  constructor(dependencies: Dependencies, onChange: (paths: string[]) => void, onError: (error: Error) => void) {
    this.#dependencies = dependencies;
    this.#onChange = onChange;
    this.#onError = onError;
    dependencies.on("added", this.#scheduleCheck);
    this.#scheduleCheck();
  }

  close(): void {
    this.#dependencies.off("added", this.#scheduleCheck);
    clearTimeout(this.#timer);
    this.#folders?.close();
  }

  readonly #scheduleCheck = (): void => {
    this.#timer ??= setTimeout(() => this.#check(), DEBOUNCE_MILLISECONDS);
  };

  #check(): void {
    const changes = this.#dependencies.changes();
    const seen = JSON.stringify([...changes]);
    if (changes.size > 0 && seen === this.#lastSeen) {
      this.close();
      return this.#onChange([...changes.keys()]);
    }
    this.#lastSeen = seen;
    this.#timer = undefined;
    if (changes.size > 0) this.#scheduleCheck();
    else this.#watchFolders();
  }

  #watchFolders(): void {
    const entries = new Set(
      [...this.#dependencies.files, ...this.#dependencies.folders].flatMap(throughLinks).map(firstMissing),
    );
    const listed = this.#dependencies.folders.filter(existsSync);
    const folders = new Set([...[...entries].map(dirname), ...listed]);
    const watched = JSON.stringify([...entries, ...folders]);
    if (watched === this.#watched) return;
    this.#watched = watched;
    this.#folders?.close();
    const matters = (path: string): boolean => folders.has(path) || entries.has(path) || listed.includes(dirname(path));
    this.#folders = watch([...folders], { depth: 0, ignoreInitial: true, ignored: (path) => !matters(resolve(path)) })
      // Whatever changed while the watch was being set up is found then.
      .on("ready", this.#scheduleCheck)
      .on("raw", this.#scheduleCheck)
      .on("all", this.#scheduleCheck)
      .on("error", (error) => this.#onError(error as Error));
  }
}
