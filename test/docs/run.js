// node run.js FOLDER PAGE…: runs the blocks of each page in a folder of its own, on the built package and in this one
// process, and writes what each printed to FOLDER/results.json.
import { execSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { register } from "node:module";
import { dirname, join } from "node:path";
import { pathToFileURL } from "node:url";
import { stripVTControlCharacters } from "node:util";
import { parseIR } from "tracefuse";
import { defineCommands, runCommandLine } from "../../dist/cli/program.js";
import { report } from "../../dist/cli/report.js";
import { GIVEN, PREPARED } from "./given.js";
import { moduleMaker } from "./modules.js";
import { blocksOf, ROOT, textOf } from "./pages.js";

register("./hooks.js", import.meta.url);
Error.stackTraceLimit = 50;

const SCRIPTS = JSON.parse(textOf("package.json")).scripts;

function write(file, content) {
  mkdirSync(dirname(file), { recursive: true });
  writeFileSync(file, content);
}

const linesOf = (code) =>
  code
    .replaceAll("\\\n", "")
    .split("\n")
    .map((line) => line.replace(/(^|\s)#.*/, "").trim())
    .filter(Boolean);

/** The arguments of a line that is one call of the command line, and nothing else. */
function argumentsOf(line) {
  const [, rest] = /^(?:npx )?tracefuse ((?:'[^']*'|[^'"|&;<>$])*)$/.exec(line) ?? [];
  return rest?.match(/(?:'[^']*'|\S)+/g).map((word) => word.replaceAll("'", ""));
}

async function runLine(line) {
  if (/\bnpm |--watch/.test(line)) throw new Error(`"${line}" installs, or does not end. Mark its block as not run.`);
  const args = argumentsOf(line);
  if (args) {
    if ((await runCommandLine(args)) !== 0) throw new Error(`"${line}" failed.`);
    return;
  }
  const command = line.replace(/^(?:npx )?tracefuse /, `node "${join(ROOT, "dist/cli/main.js")}" `);
  process.stdout.write(execSync(command, { encoding: "utf8", stdio: "pipe", timeout: 60_000 }));
}

/** A line that cannot run must still name a script, or commands and flags, that exist. */
function checkLine(line) {
  const [, script] = /^npm run (\S+)/.exec(line) ?? [];
  if (script && !SCRIPTS[script]) throw new Error(`package.json has no script "${script}".`);
  const args = argumentsOf(line);
  if (args) defineCommands().program.parse(args, { from: "user" });
}

async function runBlock(block, makeModule) {
  if (block.kind === "script") {
    const { file, text } = makeModule(block);
    block.file = join(process.cwd(), file);
    write(block.file, text);
    if (block.runs) await import(pathToFileURL(block.file));
  } else if (block.kind === "shell") {
    for (const line of linesOf(block.code)) await (block.runs ? runLine(line) : block.checked && checkLine(line));
  } else if (block.kind === "ir" && block.runs) parseIR(block.code);
}

/** Each text that `work` prints, and why it failed if it did. An error is printed as the command line does it. */
async function outcomeOf(work) {
  const printed = [];
  for (const stream of [process.stdout, process.stderr])
    stream.write = (text) => printed.push(stripVTControlCharacters(String(text))) > 0;
  try {
    await work();
    return { printed };
  } catch (error) {
    if (error.name === "TracefuseError") report(error);
    return { printed, failure: error.stack };
  } finally {
    for (const stream of [process.stdout, process.stderr]) delete stream.write;
  }
}

const [folder, ...pages] = process.argv.slice(2);
const results = {};
for (const page of pages) {
  mkdirSync(join(folder, page), { recursive: true });
  process.chdir(join(folder, page));
  for (const [file, content] of Object.entries(GIVEN[page]?.() ?? {})) write(file, content);
  for (const line of PREPARED[page] ?? []) await runLine(`tracefuse ${line}`);
  const makeModule = moduleMaker();
  for (const block of blocksOf(textOf(page))) {
    const outcome = await outcomeOf(() => runBlock(block, makeModule));
    results[`${page}:${block.line}`] = { ...outcome, file: block.checked ? block.file : undefined };
  }
}
writeFileSync(join(folder, "results.json"), JSON.stringify(results));
process.exit();
