import { writeSync } from "node:fs";
import { parentPort, workerData } from "node:worker_threads";

// A thread that ends its own process when one input takes too much time or memory.

const { turn, limits } = workerData;
const PERIOD_MS = 50;
/** An input that waits without working is stopped too, after this many times its CPU time. */
const WALL_TIME_FACTOR = 20;

function measure() {
  const { user, system } = process.cpuUsage();
  const cpu = (user + system) / 1e6;
  const clock = performance.now() / 1e3;
  return { turn: Atomics.load(turn, 0), cpu, clock, megabytes: process.memoryUsage.rss() / 2 ** 20 };
}

function stop(reason) {
  writeSync(2, `Stopped: ${reason}.\n`);
  process.kill(process.pid, "SIGKILL");
}

let start = measure();
setInterval(() => {
  const now = measure();
  if (now.turn !== start.turn || now.turn % 2 === 0) start = now;
  if (now.megabytes - start.megabytes > limits.megabytes) stop(`it took more than ${limits.megabytes} MB`);
  if (now.cpu - start.cpu > limits.seconds || now.clock - start.clock > WALL_TIME_FACTOR * limits.seconds) {
    stop(`it ran for more than ${limits.seconds} s`);
  }
}, PERIOD_MS);
parentPort.postMessage("watching");
