import { once } from "node:events";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { Worker } from "node:worker_threads";
import { isRefusal } from "./oracle.js";

// The process of a Sandbox. Its first message says what to load, and each later one is an input.

const [{ from, limits }] = await once(process, "message");
const { PARSERS } = await import(from);
const folder = resolve("input");
/** Odd while an input is being read. */
const turn = new Int32Array(new SharedArrayBuffer(4));
const watchdog = new Worker(new URL("watchdog.js", import.meta.url), { workerData: { turn, limits } });
await once(watchdog, "message");

function writeInput(input) {
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder);
  for (const [file, bytes] of Object.entries(input)) {
    mkdirSync(dirname(join(folder, file)), { recursive: true });
    writeFileSync(join(folder, file), bytes);
  }
}

/** Two errors count as one `fault` if they come from the same line, and differ only in names and numbers. */
function failureOf(error) {
  // An imported node wraps what its op threw.
  const message = String((error?.cause ?? error)?.stack ?? error);
  const place = /^\s+at .*file:.*/m.exec(message)?.[0] ?? "";
  const gist = message.split("\n")[0].replace(/"[^"]*"|'[^']*'|\[[^\]]*\]|-?\d+/g, "");
  return { verdict: "failed", fault: gist.slice(0, 80) + place, message };
}

async function judge(parser, input) {
  try {
    await parser.read(input, folder);
    return { verdict: "accepted" };
  } catch (error) {
    return isRefusal(error) ? { verdict: "refused" } : failureOf(error);
  }
}

process.on("message", async ({ name, input }) => {
  const parser = PARSERS[name];
  if (parser.onDisk) writeInput(input);
  const before = process.memoryUsage().arrayBuffers;
  Atomics.add(turn, 0, 1);
  const outcome = await judge(parser, input);
  Atomics.add(turn, 0, 1);
  // Pages that were asked for but never touched escape the watchdog.
  const allocatedTooMuch = process.memoryUsage().arrayBuffers - before > limits.megabytes * 2 ** 20;
  const complaint = `It allocated more than ${limits.megabytes} MB.`;
  process.send(allocatedTooMuch ? { verdict: "failed", fault: complaint, message: complaint } : outcome);
});
process.on("disconnect", () => process.exit());
// This silences the parsers' notes. Node's fatal errors bypass it, and still reach the parent.
process.stderr.write = () => true;
process.send({});
