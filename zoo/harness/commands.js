// What the process or page of one engine does for the contest. It runs on any host.

import { Runner } from "./runner.js";

/** Returns the function that answers a message with a `result` or an `error`. `loading` is the promise of the engine. */
export function createResponder(loading, options, peakBytes = () => undefined) {
  let runner;
  /** The jobs that have been evaluated, by name. A job's inputs are sent only once. */
  const jobs = new Map();

  const commands = {
    async evaluate(job) {
      runner ??= new Runner(await loading, options);
      jobs.set(job.name, job);
      const session = await runner.session(job.file);
      const compiledBefore = session.compilations;
      const result = await runner.evaluate(job);
      const compilations = compiledBefore === undefined ? undefined : session.compilations - compiledBefore;
      return { ...result, compilations, firstResultSeconds: runner.firstResultSeconds, peakBytes: peakBytes() };
    },

    time: (name) => runner.time(jobs.get(name)),
  };

  return async ({ command, argument }) => {
    try {
      return { result: await commands[command](argument) };
    } catch (error) {
      // Only V8 begins a stack with the message.
      const hasUsefulStack = error?.name !== "TracefuseError" && error?.stack?.includes(error.message);
      return { error: hasUsefulStack ? error.stack : String(error) };
    }
  };
}
