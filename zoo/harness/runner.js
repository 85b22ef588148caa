import { mapValues } from "../../bench/workloads/arrays.js";
import { float32 } from "./arrays.js";
import { Generation } from "./generation.js";

/**
 * @typedef {object} Job  One use of a model, as plain data.
 * @property {string} name
 * @property {string} file  The path of an ONNX file.
 * @property {Record<string, import("./arrays.js").HostArray>} inputs
 * @property {number} [steps]  How many tokens to generate, starting from `inputs`. Without it, the job is one call.
 * @property {number} [past]  How many tokens the cache in `inputs` holds.
 * @property {boolean} [answers]  Whether it gives a user's first result. The report shows that, and when it came.
 * @property {boolean} [timed]  Whether it is a row of the report. Every job is checked.
 */

/** A turn is short, so that a busy spell on the machine falls on all engines alike. */
const TURN_SECONDS = 0.15;
/** A timed generation starts over after this many tokens, so that its context stays near the one that it names. */
const TOKENS_IN_TURN = 16;

/** Runs jobs on one engine, with one session for each file. */
export class Runner {
  #engine;
  #options;
  #sessions = new Map();
  /** When the first result of the latest job came, in seconds since the process started. */
  firstResultSeconds;

  constructor(engine, options) {
    this.#engine = engine;
    this.#options = options;
  }

  async session(file) {
    if (!this.#sessions.has(file)) this.#sessions.set(file, await this.#engine.open(file, this.#options));
    return this.#sessions.get(file);
  }

  async generation({ file, inputs, past }) {
    return new Generation(this.#engine, await this.session(file), inputs, past);
  }

  /** Returns a job's `outputs` as host arrays. For a generation they are the logits of each step, beside its `tokens`. */
  async evaluate(job) {
    if (job.steps === undefined) {
      const outputs = await this.#call(job);
      this.firstResultSeconds = performance.now() / 1e3;
      return { outputs };
    }
    const generation = await this.generation(job);
    const outputs = {};
    const tokens = [];
    for (let step = 0; step < job.steps; step++) {
      const { logits, token } = await generation.step();
      if (step === 0) this.firstResultSeconds = performance.now() / 1e3;
      outputs[`logits of step ${step}`] = float32(logits);
      tokens.push(token);
    }
    generation.close();
    return { outputs, tokens };
  }

  /** Times one turn, and returns the seconds of each call or token in it. */
  async time(job) {
    if (job.steps === undefined) return timeTurn(() => this.#call(job));
    const generation = await this.generation(job);
    // The step that takes in the saved cache is not timed: a real generation never has one.
    await generation.step();
    const times = await timeTurn(() => generation.step(), TOKENS_IN_TURN);
    generation.close();
    return times;
  }

  async close() {
    for (const session of this.#sessions.values()) await session.release?.();
  }

  /** From host arrays to host arrays. A decoder's caches are left unread, as its users leave them. */
  async #call({ file, inputs }) {
    const engine = this.#engine;
    const session = await this.session(file);
    const feeds = mapValues(inputs, engine.tensor);
    const results = await session.run(feeds);
    const wanted = Object.entries(results).filter(([name]) => !name.startsWith("present."));
    const outputs = mapValues(Object.fromEntries(wanted), engine.read);
    for (const tensor of [...Object.values(feeds), ...Object.values(results)]) engine.free(tensor);
    return outputs;
  }
}

async function timeTurn(call, mostCalls = Infinity) {
  const times = [];
  for (let elapsed = 0; elapsed < TURN_SECONDS && times.length < mostCalls; elapsed += times.at(-1)) {
    const start = performance.now();
    await call();
    times.push((performance.now() - start) / 1e3);
  }
  return times;
}
