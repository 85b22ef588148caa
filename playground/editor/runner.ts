import type { Report } from "../protocol.ts";

/** An edit waits this long for the run before it, since a new worker has to load the compiler again. */
const PATIENCE_MS = 2000;

export interface Listener {
  loading(): void;
  started(): void;
  report(report: Report): void;
  /** The run has ended without its `done`. */
  stopped(reason: string): void;
}

interface Job {
  readonly source: string;
  readonly seconds: number | undefined;
}

/** Runs one source at a time in a worker, and replaces the worker to stop a run. Only the latest source is reported on. */
export class Runner {
  readonly #listener: Listener;
  #worker: Worker | undefined;
  #state: "loading" | "idle" | "busy" = "loading";
  #next: Job | undefined;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(listener: Listener) {
    this.#listener = listener;
    this.#restart();
  }

  /** Runs `source` as soon as it can, for at most `seconds`. */
  run(source: string, seconds?: number): void {
    const waiting = this.#next !== undefined;
    this.#next = { source, seconds };
    if (!this.#worker) this.#restart();
    else if (this.#state === "busy" && !waiting) this.#after(PATIENCE_MS, () => this.#restart());
    else this.#advance();
  }

  stop(reason: string): void {
    this.#next = undefined;
    if (this.#state === "busy") this.#restart();
    this.#listener.stopped(reason);
  }

  #after(milliseconds: number, action: () => void): void {
    clearTimeout(this.#timer);
    this.#timer = setTimeout(action, milliseconds);
  }

  #discard(): void {
    clearTimeout(this.#timer);
    this.#worker?.terminate();
    this.#worker = undefined;
    this.#state = "loading";
  }

  #restart(): void {
    this.#discard();
    const worker = new Worker(new URL("../worker/main.ts", import.meta.url), { type: "module" });
    worker.addEventListener("message", ({ data }) => worker === this.#worker && this.#receive(data));
    worker.addEventListener("error", ({ message }) => {
      if (worker !== this.#worker) return;
      // Once loaded, the worker outlives an error in a timer that the source has set.
      if (this.#state !== "loading") return this.#listener.report({ kind: "log", text: message });
      this.#discard();
      this.stop(`The compiler did not load${message ? ` (${message})` : ""}. Run tries again.`);
    });
    this.#worker = worker;
    this.#advance();
  }

  #receive(report: Report): void {
    if (report.kind === "ready" || !this.#next) this.#listener.report(report);
    if (report.kind === "done" && !report.reusable) this.#restart();
    else if (report.kind === "ready" || report.kind === "done") {
      clearTimeout(this.#timer);
      this.#state = "idle";
      this.#advance();
    }
  }

  #advance(): void {
    if (!this.#next || this.#state === "busy") return;
    if (this.#state === "loading") return this.#listener.loading();
    const { source, seconds } = this.#next;
    this.#next = undefined;
    this.#state = "busy";
    if (seconds)
      this.#after(1000 * seconds, () => this.stop(`Stopped after ${seconds} seconds. Run has no time limit.`));
    this.#listener.started();
    this.#worker?.postMessage(source);
  }
}
