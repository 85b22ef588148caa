// How compile time and memory grow with the size of a program, and with the number of shapes, calls and functions.

import { parseArgs } from "node:util";
import { host, runCommand, select } from "./harness/command.js";
import { LOOPS } from "./scale/loops.js";
import { PATHS } from "./scale/paths.js";
import { PROGRAMS } from "./scale/programs.js";
import { HEAP_MEGABYTES, runCase } from "./scale/run.js";

const USAGE = `Usage: node bench/scale.js [TERM…] [--path NAME]… [--factor X]

Runs the cases whose names contain a term, or all of them, each in a process of its own.
  --path NAME   how programs are compiled: ${Object.keys(PATHS).join(", ")} (default: jit)
  --factor X    multiplies every size (default: 1)`;

const GOALS = { seconds: 5, ratio: 15 };

function parse() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      path: { type: "string", multiple: true, default: ["jit"] },
      factor: { type: "string", default: "1" },
      help: { type: "boolean" },
    },
  });
  const stray = values.path.find((path) => !Object.hasOwn(PATHS, path));
  if (stray !== undefined) throw new Error(`There is no path named "${stray}".`);
  if (!(Number(values.factor) > 0)) throw new Error(`--factor needs a positive number, but got "${values.factor}".`);
  const all = Object.keys({ ...PROGRAMS, ...LOOPS }).map((name) => ({ name }));
  const names = select("case", all, positionals).map(({ name }) => name);
  return { names, paths: values.path, factor: Number(values.factor), help: values.help };
}

const seconds = (time) => `${time.toFixed(2)} s`;
const megabytes = (size) => `${Math.round(size)} MB`;

const COMPILING = {
  heading: ["program", "path", "wall", "CPU", "wall of a tenth", "ratio", "peak RSS"],
  cells: ({ name, path }, { wall, cpu, tenth, peak }) => [
    name,
    path,
    seconds(wall),
    seconds(cpu),
    seconds(tenth.wall),
    `${(wall / tenth.wall).toFixed(1)}×`,
    megabytes(peak),
  ],
  misses: (_, { wall, tenth }) => wall >= GOALS.seconds || wall > GOALS.ratio * tenth.wall,
};

const LOOPING = {
  heading: ["loop", "wall", "CPU", "RSS of warm-up", "RSS added", "heap added", "RSS after GC", "heap after GC"],
  cells: ({ name }, { wall, cpu, warming, added, retained }) => [
    name,
    seconds(wall),
    seconds(cpu),
    ...[warming, added.rss, added.heap, retained.rss, retained.heap].map(megabytes),
  ],
  misses: ({ name }, { added }) => added.rss >= LOOPS[name].megabytes,
};

/** Prints a row for each of `cases` as it ends, and returns how many failed. */
async function printTable({ heading, cells, misses }, cases) {
  const row = (texts) =>
    `| ${texts.map((text, i) => text.padEnd(i === 0 ? 18 : Math.max(heading[i].length, 8))).join(" | ")} |`;
  if (cases.length > 0) console.log(`\n${row(heading)}\n${row(heading.map(() => "---"))}`);
  let failures = 0;
  for (const each of cases) {
    try {
      const result = await runCase(each.name, each);
      console.log(row(cells(each, result)) + (misses(each, result) ? " misses its goal" : ""));
    } catch (error) {
      console.error(error.message);
      failures++;
    }
  }
  return failures;
}

await runCommand(USAGE, parse, async ({ names, paths, factor }) => {
  const { node, cpu } = host();
  console.log(`Node ${node} on ${cpu}, with a heap of at most ${HEAP_MEGABYTES} MB`);
  const programs = names
    .filter((name) => name in PROGRAMS)
    .flatMap((name) => paths.map((path) => ({ name, path, factor })));
  const loops = names.filter((name) => name in LOOPS).map((name) => ({ name, factor }));
  return (await printTable(COMPILING, programs)) + (await printTable(LOOPING, loops)) > 0 ? 1 : 0;
});
