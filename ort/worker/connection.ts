import { TracefuseError } from "../../runtime/errors.ts";
import type { CompilerWorker, Platform, WorkerEvents } from "../platform.ts";
import type { Failure, Reply, WorkerApi, WorkerPort, WorkerRequest } from "./protocol.ts";

// All sessions share one worker, so a pipeline of several models starts the compiler once. The worker ends soon after
// its last job. That is the only way to free Binaryen's memory, and the fastest way to free the compiler's copy of the
// weights.

const IDLE_MILLISECONDS = 1000;

interface PendingRequest {
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

function errorOf({ code, message, stack }: Failure): Error {
  return code ? new TracefuseError(code, message) : Object.assign(new Error(message), { stack });
}

/** Resolves once the worker answers. */
async function startWorker(platform: Platform, events: WorkerEvents): Promise<CompilerWorker> {
  const { COMPILER_SOURCE } = await import("./source.generated.ts");
  return new Promise((resolve, reject) => {
    let isReady = false;
    const thread = platform.spawn(COMPILER_SOURCE, {
      onMessage(reply) {
        if (isReady) return events.onMessage(reply);
        isReady = true;
        resolve(thread);
      },
      onFailure(reason) {
        if (isReady) return events.onFailure(reason);
        thread.stop();
        reject(new Error(reason));
      },
    });
  });
}

/** The fallback for a host that has no workers, or whose policy forbids a worker made from text. */
async function startOnThisThread({ onMessage }: WorkerEvents): Promise<CompilerWorker> {
  const { serve } = await import("../compiler/serve.ts");
  const port: WorkerPort = { onmessage: null, postMessage: (reply) => reply !== "ready" && onMessage(reply) };
  serve(port);
  return { send: (data) => port.onmessage?.({ data: data as WorkerRequest }), keepAlive() {}, stop() {} };
}

let current: Connection | undefined;

/** A connection to the worker, from its start to its end. */
export class Connection {
  readonly #thread: Promise<CompilerWorker>;
  readonly #pending = new Map<number, PendingRequest>();
  #requests = 0;
  #holders = 0;
  #idle: ReturnType<typeof setTimeout> | undefined;
  /** Why it has ended, if it has. */
  #failure: Error | undefined;

  /** Returns the current connection, and starts the worker if need be. The worker runs at least until `release`. */
  static hold(platform: Platform): Connection {
    current ??= new Connection(platform);
    current.#holders++;
    clearTimeout(current.#idle);
    return current;
  }

  private constructor(platform: Platform) {
    const events: WorkerEvents = {
      onMessage: (reply) => this.#receive(reply as Reply),
      onFailure: (reason) => this.#end(`The compiler's worker has failed: ${reason}`),
    };
    this.#thread = startWorker(platform, events).catch(() => startOnThisThread(events));
    const binaryen = import("./binaryen-module.ts").then(({ compileBinaryen }) => compileBinaryen());
    Promise.all([this.#thread, binaryen])
      .then(([thread, module]) => thread.send({ binaryen: module } satisfies WorkerRequest))
      .catch((error) => this.#end(`Cannot load the compiler: ${error.message}`));
  }

  /** If the thread cannot start, the constructor reports that. */
  #withThread(action: (thread: CompilerWorker) => void): void {
    this.#thread.then(action, () => {});
  }

  release(): void {
    if (--this.#holders > 0 || this.#failure) return;
    this.#idle = setTimeout(() => this.#end("The compiler's worker has ended"), IDLE_MILLISECONDS);
    // Deno's timers are numbers, so there a process waits for this one.
    this.#idle.unref?.();
  }

  call<Name extends keyof WorkerApi>(call: Name, ...args: Parameters<WorkerApi[Name]>): ReturnType<WorkerApi[Name]> {
    const id = this.#requests++;
    const result = new Promise((resolve, reject) => {
      if (this.#failure) return reject(this.#failure);
      this.#pending.set(id, { resolve, reject });
      this.#withThread((thread) => {
        try {
          thread.keepAlive(true);
          thread.send({ id, call, args } satisfies WorkerRequest);
        } catch (error) {
          this.#takePending(id)?.reject(error);
        }
      });
    });
    return result as ReturnType<WorkerApi[Name]>;
  }

  /** Removes a pending request and returns it. A worker with none pending does not keep the process alive. */
  #takePending(id: number): PendingRequest | undefined {
    const pending = this.#pending.get(id);
    this.#pending.delete(id);
    this.#withThread((thread) => thread.keepAlive(this.#pending.size > 0));
    return pending;
  }

  #receive(reply: Reply): void {
    if (reply === "ready") return;
    const pending = this.#takePending(reply.id);
    if (reply.failure) pending?.reject(errorOf(reply.failure));
    else pending?.resolve(reply.result);
  }

  #end(reason: string): void {
    if (this.#failure) return;
    this.#failure = new TracefuseError("load-failed", `${reason}.`);
    if (current === this) current = undefined;
    this.#withThread((thread) => thread.stop());
    for (const { reject } of this.#pending.values()) reject(this.#failure);
    this.#pending.clear();
  }
}
