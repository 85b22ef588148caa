import { fork } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/** What one input may take. The time is CPU time, so a busy machine gives the same verdicts. */
const LIMITS = { seconds: 10, megabytes: 512 };
/** The child is restarted this often, so that memory left by earlier inputs is not blamed on a later one. */
const INPUTS_PER_CHILD = 20_000;

/** A child process that reads inputs with the `PARSERS` of the module `from`, and is replaced when it dies. */
export class Sandbox {
  #folder = mkdtempSync(join(tmpdir(), "tracefuse-fuzz-"));
  #setup;
  #child;
  #stderr = "";
  #judged = 0;

  constructor(from = new URL("index.js", import.meta.url).href, limits = {}) {
    this.#setup = { from, limits: { ...LIMITS, ...limits } };
  }

  async parser(name) {
    return (await import(this.#setup.from)).PARSERS[name];
  }

  /** `{ verdict }`, which is `accepted`, `refused` or `failed`. A failure has a `message`, and a `fault` to know it again by. */
  async judge(name, input) {
    if (++this.#judged % INPUTS_PER_CHILD === 0) await this.#stop();
    if (!this.#child) await this.#start();
    return this.#ask({ name, input });
  }

  async close() {
    await this.#stop();
    rmSync(this.#folder, { recursive: true, force: true });
  }

  async #start() {
    this.#child = fork(new URL("child.js", import.meta.url), {
      cwd: this.#folder,
      execArgv: [],
      serialization: "advanced",
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.#child.stderr.on("data", (text) => (this.#stderr += text));
    const { message } = await this.#ask(this.#setup);
    if (!this.#child) throw new Error(`The process that reads inputs did not start. ${message}`);
  }

  #ask(request) {
    const child = this.#child;
    this.#stderr = "";
    return new Promise((resolve) => {
      const onDeath = (status, signal) => {
        this.#child = undefined;
        const cause = /^(?:FATAL|\w*Error|Stopped).*/m.exec(this.#stderr)?.[0] ?? `It ended with ${signal ?? status}.`;
        resolve({ verdict: "failed", fault: cause, message: cause, fatal: true });
      };
      child.once("close", onDeath).once("message", (outcome) => {
        child.off("close", onDeath);
        resolve(outcome);
      });
      // A child that has just died is reported by its close.
      child.send(request, () => {});
    });
  }

  async #stop() {
    const child = this.#child;
    this.#child = undefined;
    if (child?.kill("SIGKILL")) await once(child, "close");
  }
}
