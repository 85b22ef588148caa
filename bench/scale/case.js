// Runs one case, and prints what it measured as JSON. Arguments: its name, its path and a factor for its size.

import { peakBytes } from "../harness/peak-memory.js";
import { LOOPS } from "./loops.js";
import { PATHS } from "./paths.js";
import { PROGRAMS } from "./programs.js";

async function timed(action) {
  const cpu = process.cpuUsage();
  const wall = performance.now();
  const value = await action();
  const { user, system } = process.cpuUsage(cpu);
  return { value, cpu: (user + system) / 1e6, wall: (performance.now() - wall) / 1e3 };
}

async function compiling({ size, make }, path, factor) {
  const measure = async (share) => {
    const program = make(Math.ceil(size * factor * share));
    const { value: read, ...times } = await timed(() => PATHS[path](program));
    if (read) program.check(await read());
    return times;
  };
  // Without this, warming the compiler up would count against the tenth, and flatter the ratio.
  await measure(0.01);
  const tenth = await measure(0.1);
  return { tenth, ...(await measure(1)), peak: peakBytes() / 2 ** 20 };
}

function memory() {
  const { rss, heapUsed, external } = process.memoryUsage();
  return { rss: rss / 2 ** 20, heap: (heapUsed + external) / 2 ** 20 };
}

function collected() {
  // Buffers are released one collection late.
  globalThis.gc();
  globalThis.gc();
  return memory();
}

async function looping({ count, warmUp, make }, factor) {
  const step = await make();
  let next = 0;
  const repeat = (times) => {
    for (const end = next + times; next < end; ) step(next++);
  };
  const since = (before, { rss, heap }) => ({ rss: rss - before.rss, heap: heap - before.heap });
  repeat(1);
  const cold = collected();
  const { value, ...times } = await timed(() => {
    repeat(Math.ceil(warmUp * factor));
    const warm = memory();
    const live = collected();
    repeat(Math.ceil(count * factor));
    return {
      warming: warm.rss - cold.rss,
      added: since({ ...live, rss: warm.rss }, memory()),
      retained: since(live, collected()),
    };
  });
  // What the step holds stays alive until here.
  repeat(1);
  return { ...times, ...value };
}

const [name, path, factor] = process.argv.slice(2);
const result = name in LOOPS ? await looping(LOOPS[name], +factor) : await compiling(PROGRAMS[name], path, +factor);
console.log(JSON.stringify(result));
