import { Rng } from "../random.js";
import { interpretPerturbed } from "./rounding.js";

/** A few perturbed runs usually explain a difference. A result near a pole, or one that rarely moves, needs hundreds. */
const MAX_SAMPLES = 400;
/** An element may be wrong by this many times the largest change that a perturbed run caused in it. */
const MARGIN = 3;

/** Calls `run`. Returns its `results` or the `failure` of a check, together with the labels that it `printed`. */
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

/** Describes the checks and prints of an outcome. Only the first prints count, since a full log drops entries. */
function effectsOf({ failure, printed }, prints) {
  if (failure) return `fails with "${failure}"`;
  return prints ? `passes its checks and prints [${printed.slice(0, 12)}]` : "passes its checks";
}

/**
 * Compares the outcome `got` with `wanted`, which the interpreter gave for the first of `graphs` on `inputs`. Returns
 * `{ exact }` if rounding in any of `graphs` explains every difference, and otherwise `{ disagreement }`.
 */
export async function compare(got, wanted, { graphs, inputs, loose = false, fastMath = false, prints = true }) {
  let effectsDiffer = effectsOf(got, prints) !== effectsOf(wanted, prints);
  const both = got.results && wanted.results;
  if (both && typesOf(got.results) !== typesOf(wanted.results)) {
    return { disagreement: `it gives ${typesOf(got.results)}, not ${typesOf(wanted.results)}` };
  }
  let unexplained = [];
  for (const [result, { data }] of both ? wanted.results.entries() : []) {
    for (const [at, value] of data.entries()) {
      const gap = distance(got.results[result].data[at], value);
      if (gap > (loose ? Number.MIN_VALUE : 0)) unexplained.push({ result, at, value, gap });
    }
  }
  if (!effectsDiffer && unexplained.length === 0) return { exact: true };

  const rng = new Rng(0);
  for (let sample = 0; sample < MAX_SAMPLES && (effectsDiffer || unexplained.length > 0); sample++) {
    const graph = graphs[sample % graphs.length];
    const other = await outcomeOf(() => interpretPerturbed(graph, inputs, rng, { loose, fastMath })).catch(
      () => undefined,
    );
    if (other && effectsOf(other, prints) !== effectsOf(wanted, prints) && graph === graphs[0]) effectsDiffer = false;
    if (!other?.results) continue;
    const centre = graph === graphs[0] ? wanted : got;
    const moved = ({ result, at }) => distance(other.results[result].data[at], centre.results[result].data[at]);
    unexplained = unexplained.filter((element) => element.gap > MARGIN * moved(element));
  }
  if (effectsDiffer)
    return { disagreement: `it ${effectsOf(got, prints)}, but the interpreter ${effectsOf(wanted, prints)}` };
  if (unexplained.length === 0) return { exact: false };
  const [{ result, at, value }] = unexplained;
  return { disagreement: `result ${result} has ${show(got.results[result].data[at])} at ${at}, not ${show(value)}` };
}
