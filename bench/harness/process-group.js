import { EngineProcess } from "./engine-process.js";

/** Runs one single-threaded process for each thread, all at once, as a baseline for a process with that many threads. */
export class ProcessGroup {
  #members;

  constructor(engine, { threads, ...options }) {
    this.engine = engine;
    this.#members = Array.from({ length: threads }, () => new EngineProcess(engine, { ...options, threads: 1 }));
  }

  /** While one member times a batch, each of the others does as many calls. */
  async request(command, argument) {
    const outcomes = await Promise.allSettled(this.#members.map((member) => member.request(command, argument)));
    const failure = outcomes.find(({ status }) => status === "rejected");
    if (failure) throw failure.reason;
    if (command !== "time") return outcomes[0].value;
    return outcomes.flatMap(({ value }) => value).map((batch) => ({ ...batch, calls: batch.calls * outcomes.length }));
  }

  close() {
    for (const member of this.#members) member.close();
  }
}
