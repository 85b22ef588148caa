import { EventEmitter } from "node:events";
import { join } from "node:path";
import type { Message } from "./messages.ts";
import { listingOf, MISSING, stampOf } from "./stamps.ts";

/** The files and folders that a build read, each as it was at the time. The event `added` tells of a new one. */
export class Inputs extends EventEmitter {
  readonly #files = new Map<string, string>();
  readonly #folders = new Map<string, string>();
  /** What a build writes is never its input, or it would set itself off. */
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

  /** Those that were missing too. */
  get files(): string[] {
    return [...this.#files.keys()];
  }

  get foundFiles(): string[] {
    return this.files.filter((path) => this.#files.get(path) !== MISSING);
  }

  get folders(): string[] {
    return [...this.#folders.keys()];
  }

  /** The present stamp of each input that is no longer as the build saw it. */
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
