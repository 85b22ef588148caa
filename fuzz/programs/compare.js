import { Dice } from "./dice.js";
import { interpretDisturbed } from "./rounding.js";

/** Few are ever drawn. The rest are for a result beside a pole, or one that most disturbances leave as it is. */
const MOST_SAMPLES = 400;
/** A result may be this many times as far off as the farthest that disturbed rounding took it. */
const MARGIN = 3;

/** What `run` does: its `results`, or the `failure` of a check, and the labels that it prints. */
export async function outcomeOf(run) {
  const printed = [];
  const { log } = console;
  console.log = (line) => printed.push(line.split(":")[0]);
  try {
    return { results: await run(), printed };
  } catch (error) {
    if (error.code !== "check-failed") throw error;
    return { failure: error.reason.split(" : ")[0], printed };
  } finally {
    console.log = log;
  }
}

function distance(a, b) {
  if (Object.is(a, b)) return 0;
  // Zeros of opposite signs are the least that two values can differ by.
  const gap = Math.abs(Number(a - b));
  return Number.isNaN(gap) ? Infinity : Math.max(gap, Number.MIN_VALUE);
}

const typesOf = (results) => results.map(({ dtype, shape }) => `${dtype}[${shape}]`).join(", ");
const show = (value) => (Object.is(value, -0) ? "-0" : String(value));

/** What an outcome did beside its results. A log that is full has lost entries, so only its start counts. */
const effectsOf = ({ failure, printed }, prints) =>
  `${failure ? `fails with "${failure}"` : "passes its checks"}${prints && !failure ? ` and prints [${printed.slice(0, 12)}]` : ""}`;

/**
 * Compares the outcome `got` with `wanted`, which the interpreter gave for the first of `graphs` on `inputs`. Gives
 * `{ exact }` if rounding in any of `graphs` explains every difference, and otherwise `{ disagreement }`.
 */
export async function compare(got, wanted, { graphs, inputs, loose = false, fastMath = false, prints = true }) {
  let effects = effectsOf(got, prints) !== effectsOf(wanted, prints);
  const both = got.results && wanted.results;
  if (both && typesOf(got.results) !== typesOf(wanted.results)) {
    return { disagreement: `it gives ${typesOf(got.results)}, not ${typesOf(wanted.results)}` };
  }
  let open = [];
  for (const [result, { data }] of both ? wanted.results.entries() : []) {
    for (const [at, value] of data.entries()) {
      const gap = distance(got.results[result].data[at], value);
      if (gap > (loose ? Number.MIN_VALUE : 0)) open.push({ result, at, value, gap });
    }
  }
  if (!effects && open.length === 0) return { exact: true };

  const dice = new Dice(0);
  for (let sample = 0; sample < MOST_SAMPLES && (effects || open.length > 0); sample++) {
    const graph = graphs[sample % graphs.length];
    const other = await outcomeOf(() => interpretDisturbed(graph, inputs, dice, { loose, fastMath })).catch(
      () => undefined,
    );
    if (other && effectsOf(other, prints) !== effectsOf(wanted, prints) && graph === graphs[0]) effects = false;
    if (!other?.results) continue;
    const centre = graph === graphs[0] ? wanted : got;
    const moved = ({ result, at }) => distance(other.results[result].data[at], centre.results[result].data[at]);
    open = open.filter((element) => element.gap > MARGIN * moved(element));
  }
  if (effects)
    return { disagreement: `it ${effectsOf(got, prints)}, but the interpreter ${effectsOf(wanted, prints)}` };
  if (open.length === 0) return { exact: false };
  const [{ result, at, value }] = open;
  return { disagreement: `result ${result} has ${show(got.results[result].data[at])} at ${at}, not ${show(value)}` };
}
