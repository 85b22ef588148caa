// Looks for slow corners: programs that run faster when they are cut in two, and sizes far slower than their neighbours.

import { parseArgs } from "node:util";
import { runCommand, select } from "./harness/command.js";
import { runSweep, SWEEPS } from "./search/cliffs.js";
import { describeCut, findCut, kernelsOf } from "./search/cuts.js";

const USAGE = `Usage: node bench/search.js cuts [--seed N] [--count N] [--kernels] [--ratio X]
       node bench/search.js cliffs [TERM…] [--ratio X]

cuts times random programs whole and cut in two. cliffs runs the sweeps whose names contain a term, or all of them.
  --seed N    the first program (default: 0)
  --count N   how many programs (default: 100)
  --kernels   prints the kernels of each program that is reported
  --ratio X   the least slowdown that is reported (default: 1.5)`;

function parse() {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: {
      seed: { type: "string", default: "0" },
      count: { type: "string", default: "100" },
      ratio: { type: "string", default: "1.5" },
      kernels: { type: "boolean" },
      help: { type: "boolean" },
    },
  });
  if (values.help) return { help: true };
  const [search, ...terms] = positionals;
  if (search !== "cuts" && search !== "cliffs") throw new Error("Name a search: cuts or cliffs.");
  if (search === "cuts" && terms.length > 0) throw new Error(`cuts takes only options, but got "${terms[0]}".`);
  for (const name of ["seed", "count"]) {
    if (!/^\d+$/.test(values[name])) throw new Error(`--${name} needs a whole number, but got "${values[name]}".`);
  }
  if (!(Number(values.ratio) > 0)) throw new Error(`--ratio needs a positive number, but got "${values.ratio}".`);
  return {
    search: search === "cuts" ? searchCuts : searchCliffs,
    sweeps: select("sweep", SWEEPS, terms),
    seed: Number(values.seed),
    count: Number(values.count),
    ratio: Number(values.ratio),
    kernels: values.kernels,
  };
}

const milliseconds = (time) => `${time.toPrecision(3)} ms`;

function searchCuts({ seed: first, count, ratio, kernels }) {
  let found = 0;
  for (let seed = first; seed < first + count; seed++) {
    const finding = findCut(seed, ratio);
    if (!finding) continue;
    found++;
    const { whole, halves, program } = finding;
    console.log(`seed ${seed}: ${milliseconds(whole)} whole, ${milliseconds(halves)} cut: ${describeCut(finding)}`);
    if (kernels) console.log(kernelsOf(program));
  }
  console.log(`${found} of ${count} programs take over ${ratio} times as long as their halves.`);
}

function searchCliffs({ sweeps, ratio }) {
  const describe = ({ size, time, slowdown }) =>
    `${size}: ${milliseconds(time)}${slowdown > ratio ? ` (CLIFF, ${slowdown.toFixed(1)}×)` : ""}`;
  for (const sweep of sweeps) console.log(`${sweep.name.padEnd(24)} ${runSweep(sweep).map(describe).join(", ")}`);
}

await runCommand(USAGE, parse, (options) => options.search(options));
