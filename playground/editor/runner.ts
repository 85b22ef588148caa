import type { Report } from "../protocol.ts";

/** An edit waits this long for the previous run to end, since stopping it means loading the compiler again. */
const GRACE_MS = 2000;

interface Listener {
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
  /** Whether the worker's reports are about the latest source. A timer of an earlier one can still be printing. */
  #isCurrent = false;
  #timer: ReturnType<typeof setTimeout> | undefined;

  constructor(listener: Listener) {
    this.#listener = listener;
    this.#restart();
  }

  /** Runs `source` as soon as it can, for at most `seconds`. */
  run(source: string, seconds?: number): void {
    const waiting = this.#next !== undefined;
    this.#next = { source, seconds };
    this.#isCurrent = false;
    if (!this.#worker) this.#restart();
    else if (this.#state === "busy" && !waiting) this.#after(GRACE_MS, () => this.#restart());
    else this.#startNext();
  }

  stop(reason: string): void {
    this.#next = undefined;
    this.#isCurrent = false;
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
      // Once it has loaded, the worker reports errors itself.
      if (worker !== this.#worker || this.#state !== "loading") return;
      this.#discard();
      this.stop(`The compiler did not load${message ? ` (${message})` : ""}. Run tries again.`);
    });
    this.#worker = worker;
    this.#startNext();
  }

  #receive(report: Report): void {
    if (report.kind === "started") this.#isCurrent = !this.#next;
    if (report.kind === "ready" || this.#isCurrent) this.#listener.report(report);
    if (report.kind === "done" && !report.reusable) this.#restart();
    else if (report.kind === "ready" || report.kind === "done") {
      clearTimeout(this.#timer);
      this.#state = "idle";
      this.#startNext();
    }
  }

  #startNext(): void {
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
