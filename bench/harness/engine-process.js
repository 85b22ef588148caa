import { fork } from "node:child_process";

/** The parent's handle on a `worker` script. The process starts on the first request, and again after a crash. */
export class EngineProcess {
  #options;
  #worker;
  #child;

  constructor(engine, options, worker = new URL("./worker.js", import.meta.url)) {
    this.engine = engine;
    this.#options = options;
    this.#worker = worker;
  }

  /** Runs one of the worker's commands. One request at a time. */
  request(command, argument) {
    if (!this.#child?.connected) this.#child = this.#start();
    const child = this.#child;
    return new Promise((resolve, reject) => {
      const onExit = (status, signal) => reject(new Error(`the process ended with ${signal ?? `status ${status}`}`));
      child.once("exit", onExit);
      child.once("message", ({ result, error }) => {
        child.off("exit", onExit);
        if (error === undefined) resolve(result);
        else reject(new Error(error));
      });
      child.send({ command, argument }, (error) => error && reject(error));
    });
  }

  close() {
    this.#child?.kill();
  }

  #start() {
    // Whatever an engine prints goes to stderr, so that stdout holds the report alone.
    return fork(this.#worker, [this.engine.name, JSON.stringify(this.#options)], {
      serialization: "advanced",
      stdio: ["ignore", process.stderr, process.stderr, "ipc"],
    });
  }
}
