import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import type { Socket } from "node:net";
import { resolve } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { TracefuseError } from "../../runtime/errors.ts";
import { Dependencies } from "./dependencies.ts";
import { MESSAGE_DESCRIPTOR, type Message } from "./messages.ts";
import { stampOf } from "./stamps.ts";

// Node cannot unload a module, so each build runs in a new process. No stale module can then be reused, no memory
// accumulates, and a model that hangs or exits ends only that process.

/** One run of `tracefuse compile`. */
export interface Build {
  /** The files and folders that it has read so far. */
  readonly dependencies: Dependencies;
  /** Resolves when its process has ended, with the failure if there was one. */
  readonly ended: Promise<TracefuseError | undefined>;
  /** Ends it, though not in the middle of writing its files. */
  stop(): Promise<void>;
}

const CHILD = fileURLToPath(new URL("child.js", import.meta.url));

function keepAlive(child: ChildProcess, keep: boolean): void {
  for (const handle of [child, ...(child.stdio as (Socket | null)[])]) handle?.[keep ? "ref" : "unref"]();
}

export class Rebuilder {
  readonly #folder: string;
  readonly #log: (line: string) => void;
  #spare: ChildProcess | undefined;

  /** Builds run in `folder`, and `log` gets each line that they print. */
  constructor(folder: string, log: (line: string) => void) {
    this.#folder = folder;
    this.#log = log;
  }

  /** Starts the process of the next build, so that it has loaded the compiler by then. It ends when this one does. */
  prepare(): void {
    this.#spare ??= this.#spawn();
    keepAlive(this.#spare, false);
  }

  /** Compiles `model` by the command line `args`. */
  start(model: string, args: readonly string[]): Build {
    const spare = this.#spare;
    this.#spare = undefined;
    const child = spare?.pid && spare.exitCode === null && spare.signalCode === null ? spare : this.#spawn();
    keepAlive(child, true);

    const dependencies = new Dependencies();
    const path = resolve(this.#folder, model);
    dependencies.record({ kind: "read", path, stamp: stampOf(path) });
    let outcome: Exclude<Message, { path: string }> | undefined;
    createInterface(child.stdio[MESSAGE_DESCRIPTOR] as Socket).on("line", (line) => {
      // A process that is killed may leave half a line.
      const message: Message | undefined = line.endsWith("}") ? JSON.parse(line) : undefined;
      if (message && "path" in message) dependencies.record(message);
      else outcome ??= message;
    });
    const ended = new Promise<TracefuseError | undefined>((end) => {
      const early = (how: string) => new TracefuseError("invalid-model", `The compilation of ${model} ${how}.`);
      child.once("error", (error) => end(early(`could not start: ${error.message}`)));
      child.once("close", (status, signal) => {
        if (!outcome) return end(early(signal ? `was ended by ${signal}` : `exited early, with the status ${status}`));
        end(outcome.kind === "done" ? undefined : new TracefuseError(outcome.code, outcome.reason, outcome.position));
      });
    });
    child.stdin?.end(JSON.stringify(args));
    return {
      dependencies,
      ended,
      async stop() {
        child.kill();
        await ended;
      },
    };
  }

  /** Ends the process that `prepare` started. */
  async close(): Promise<void> {
    const spare = this.#spare;
    this.#spare = undefined;
    if (!spare?.kill()) return;
    keepAlive(spare, true);
    await once(spare, "exit");
  }

  #spawn(): ChildProcess {
    const child = spawn(process.execPath, [CHILD], { cwd: this.#folder, stdio: ["pipe", "pipe", "pipe", "pipe"] });
    // A process that cannot start, or has died, is reported by the build that needs it.
    for (const part of [child, child.stdin]) part.on("error", () => {});
    for (const stream of [child.stdout, child.stderr]) createInterface(stream).on("line", this.#log);
    return child;
  }
}
