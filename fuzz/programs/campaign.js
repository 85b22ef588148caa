// Runs many seeds in worker processes, and replaces a worker that crashes or hangs.

import { fork } from "node:child_process";

const TIMEOUT_MS = 300_000;
const NODE_FLAGS = ["--max-old-space-size=2048", "--max-semi-space-size=64"];

/** The next message of `child`, or a failure if it ends or hangs first. */
function answerOf(child) {
  return new Promise((resolve) => {
    const finish = (answer) => {
      clearTimeout(timer);
      child.removeListener("message", finish).removeListener("exit", ended);
      resolve(answer);
    };
    const lose = (message) => finish({ lost: true, failure: { message, input: {} } });
    const ended = (status, signal) => lose(`The process ended with ${signal ?? `status ${status}`}.`);
    const timer = setTimeout(() => lose(`There is no answer after ${TIMEOUT_MS / 1000} s.`), TIMEOUT_MS);
    child.on("message", finish).on("exit", ended);
  });
}

async function startWorker(target) {
  const child = fork(new URL("worker.js", import.meta.url), [target], {
    execArgv: NODE_FLAGS,
    serialization: "advanced",
  });
  const answer = await answerOf(child);
  if (answer !== "ready") throw new Error(`The fuzzer could not start on ${target}. ${answer.failure.message}`);
  return child;
}

/** Checks the programs of `count` seeds from `seed` on, in `jobs` processes. `onResult` gets each result and its seed. */
export async function fuzzPrograms(target, { seed, count, jobs }, onResult) {
  let next = seed;
  async function work() {
    let child;
    while (next < seed + count) {
      const own = next++;
      child ??= await startWorker(target);
      child.send(own);
      const result = await answerOf(child);
      onResult(result, own);
      if (!result.lost) continue;
      child.kill("SIGKILL");
      child = undefined;
    }
    child?.kill();
  }
  await Promise.all(Array.from({ length: jobs }, work));
}
