// Argument parsing and reporting for the scripts in bench/, conformance/, fuzz/ and zoo/.

import { cpus } from "node:os";

/** `node` is its version, with any flags, which the engines' processes inherit. */
export const host = () => ({
  node: [process.version, ...process.execArgv].join(" "),
  cpu: cpus()[0]?.model.trim() ?? "unknown CPU",
});

export function countOption(values, name) {
  const count = Number(values[name]);
  if (Number.isInteger(count) && count >= 1) return count;
  throw new Error(`--${name} needs a positive whole number, but got "${values[name]}".`);
}

/** The items that match a term, or all of them if there is no term. */
export function select(noun, items, terms, matches = (name, term) => name.includes(term)) {
  const stray = terms.find((term) => !items.some(({ name }) => matches(name, term)));
  if (stray !== undefined) throw new Error(`No ${noun} matches "${stray}".`);
  return items.filter(({ name }) => terms.length === 0 || terms.some((term) => matches(name, term)));
}

/** Prints a report and returns the exit status. With `json`, the tables go to stderr. */
export function print(report, format, json) {
  if (json) console.error(format(report));
  console.log(json ? JSON.stringify(report, null, 2) : format(report));
  return report.failures.length === 0 ? 0 : 1;
}

/** `parse()` returns the options, or throws for wrong usage. `run(options)` returns the exit status. */
export async function runCommand(usage, parse, run) {
  let options;
  try {
    options = parse();
  } catch (error) {
    console.error(`${error.message}\n\n${usage}`);
    process.exitCode = 2;
    return;
  }
  if (options.help) console.log(usage);
  else process.exitCode = await run(options);
}
