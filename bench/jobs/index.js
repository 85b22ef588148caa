import { blackScholes, sharpe } from "./finance.js";
import { shortestPaths } from "./graphs.js";
import { lowPass, sepia } from "./media.js";
import { heat, life } from "./simulation.js";
import { density, kMeans } from "./statistics.js";
import { tfIdf } from "./text.js";

/**
 * Each job is written as a user would first write it, and is not tuned afterwards: when one loses, the library is to be fixed.
 * `setup()` returns `{ tracefuse, loop }`, which both return a typed array. Those may differ by `tolerance` times the largest value.
 */
export const JOBS = [blackScholes, sharpe, sepia, lowPass, tfIdf, shortestPaths, density, kMeans, life, heat];

/** Throws unless the two results of a job agree. */
export function checkAgreement(actual, expected, tolerance) {
  if (actual.length !== expected.length)
    throw new Error(`${actual.length} values, but the loop gives ${expected.length}`);
  const allowed = tolerance * expected.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
  const wrong = actual.findIndex((value, i) => !(Math.abs(value - expected[i]) <= allowed));
  if (wrong >= 0) throw new Error(`element ${wrong} is ${actual[wrong]}, but the loop gives ${expected[wrong]}`);
}
