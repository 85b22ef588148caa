// Runs a task on both engines, in Node or in Chromium, and compares what the library returned.

import { fork } from "node:child_process";
import { createHash } from "node:crypto";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CACHE, cachedFolder } from "../cache/files.js";
import { elementError } from "../harness/check.js";
import { callInPage, withPage, withProfile } from "./browser.js";
import { BUILD, SIGN_IMAGE, ZOO } from "./projects.js";

/** What a host needs of a task. */
export const programOf = ({ file, program, options }) => ({ file, program, options });

/** Throws unless the answers are the same and the numbers close. Returns the error of the numbers, if there are any. */
export function compare(actual, expected, { tolerance = 1e-3, measureError = elementError }) {
  if (actual.answer !== expected.answer) {
    throw new Error(`got ${JSON.stringify(actual.answer)}, but should be ${JSON.stringify(expected.answer)}`);
  }
  if (!expected.numbers) return undefined;
  if (actual.numbers.length !== expected.numbers.length) {
    throw new Error(`got ${actual.numbers.length} numbers, but should be ${expected.numbers.length}`);
  }
  const error = measureError(actual.numbers, expected.numbers);
  if (error <= tolerance) return error;
  throw new Error(`the numbers have an error of ${error.toPrecision(2)}, and ${tolerance} is allowed`);
}

function runInNode(project, task, threads) {
  const folders = { zoo: CACHE, packages: join(ZOO, "node_modules"), signImage: SIGN_IMAGE };
  const child = fork(
    join(project.folder, "clients/hosts/node.js"),
    [JSON.stringify({ task: programOf(task), threads, folders })],
    // A cache in the new project, so that the compiler runs, and the cache of the user is left alone.
    { stdio: ["ignore", 2, 2, "ipc"], env: { ...process.env, TRACEFUSE_CACHE: join(BUILD, "project/cache") } },
  );
  return new Promise((resolve, reject) => {
    let result;
    child.on("message", (message) => {
      result = message;
    });
    child.on("error", reject).on("close", (status, signal) => {
      if (status === 0 && result) resolve(result);
      else reject(new Error(`the process on ${project.name} ended with ${signal ?? `status ${status}`}`));
    });
  });
}

async function runInChromium(project, task, threads) {
  const { origin } = await project.site();
  const visit = (page) => callInPage(page, origin, "runTask", programOf(task), threads);
  return withProfile((profile) => withPage(profile, visit));
}

export const HOSTS = { node: runInNode, chromium: runInChromium };

/** ONNX Runtime's result, which is kept in the zoo's cache until the task, the hosts or a library's version changes. */
async function expectedResult(reference, host, task) {
  const hosts = readdirSync(join(ZOO, "clients/hosts")).map((name) => `clients/hosts/${name}`);
  const hash = createHash("sha256").update(JSON.stringify(programOf(task)));
  for (const path of ["package-lock.json", "cache/sources.js", `clients/tasks/${task.file}.js`, ...hosts]) {
    hash.update(readFileSync(join(ZOO, path)));
  }
  const folder = await cachedFolder(`.answer-${task.name}-${host}-${hash.digest("hex").slice(0, 12)}`, async (to) => {
    writeFileSync(join(to, "result.json"), JSON.stringify(await HOSTS[host](reference, task, 1)));
  });
  return JSON.parse(readFileSync(join(folder, "result.json"), "utf8"));
}

export async function checkTask(task, host, { reference, subject }, threads) {
  const expected = await expectedResult(reference, host, task);
  const actual = await HOSTS[host](subject, task, threads);
  return { error: compare(actual, expected, task), answer: actual.answer };
}
