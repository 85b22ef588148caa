import { EventEmitter } from "node:events";
import { join } from "node:path";
import type { Message } from "./messages.ts";
import { listingOf, MISSING, stampOf } from "./stamps.ts";

/** The files and folders that a build read, each with its stamp at that time. Emits `added` for each new one. */
export class Dependencies extends EventEmitter {
  readonly #files = new Map<string, string>();
  readonly #folders = new Map<string, string>();
  /** A file that the build wrote is not a dependency, or the build would trigger itself. */
  readonly #written = new Set<string>();

  record(message: Extract<Message, { path: string }>): void {
    if (message.kind === "wrote") {
      this.#written.add(message.path);
      this.#files.delete(message.path);
      return;
    }
    const stamps = message.kind === "read" ? this.#files : this.#folders;
    if (stamps.has(message.path) || (message.kind === "read" && this.#written.has(message.path))) return;
    stamps.set(message.path, message.stamp);
    this.emit("added");
  }

  /** This includes files that the build looked for and did not find. */
  get files(): string[] {
    return [...this.#files.keys()];
  }

  get foundFiles(): string[] {
    return this.files.filter((path) => this.#files.get(path) !== MISSING);
  }

  get folders(): string[] {
    return [...this.#folders.keys()];
  }

  /** The current stamp of each dependency that has changed since the build read it. */
  changes(): Map<string, string> {
    const changes = new Map<string, string>();
    for (const [path, stamp] of this.#files) {
      const now = stampOf(path);
      if (now !== stamp) changes.set(path, now);
    }
    for (const [path, listing] of this.#folders) {
      const foreign = (names: string): string =>
        names
          .split("/")
          .filter((name) => name && !this.#written.has(join(path, name)))
          .join("/");
      const now = foreign(listingOf(path));
      if (now !== foreign(listing)) changes.set(path, now);
    }
    return changes;
  }
}
