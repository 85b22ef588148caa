import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkChoice, checkInteger, checkList } from "../../core/arguments.ts";
import { CALLER, type Label } from "./subscripts.ts";

// Chooses the order in which einsum contracts its operands, two at a time. A contraction costs the product of the sizes
// of all its labels.

/** Two terms to contract. The operands are terms 0 to n - 1, and each contraction adds the next term. */
export type OperandPair = readonly [number, number];

export interface Network {
  readonly inputs: readonly (readonly Label[])[];
  readonly output: readonly Label[];
  readonly sizeOf: (label: Label) => number;
}

// The search visits 3ⁿ pairs of subsets: about a millisecond for 8 operands, and a tenth of a second for 12.
const MAX_SEARCHED_OPERANDS = { auto: 8, optimal: 12 };

const volume = (labels: Iterable<Label>, { sizeOf }: Network): number =>
  [...new Set(labels)].reduce<number>((product, label) => product * sizeOf(label), 1);

/**
 * Finds the cheapest order by dynamic programming. For each subset of the operands, a bit mask, it finds the best split
 * in two.
 */
function optimalOrder(network: Network): OperandPair[] {
  const { inputs, output } = network;
  const everything = 2 ** inputs.length - 1;
  const labels = [...new Set(inputs.flat())].map((label) => ({
    size: network.sizeOf(label),
    holders: inputs.reduce((subset, own, i) => (own.includes(label) ? subset | (1 << i) : subset), 0),
    kept: output.includes(label),
  }));
  const costOf = (left: number, right: number): number => {
    let cost = 1;
    for (const { size, holders, kept } of labels) {
      const summedBefore = !kept && ((holders & ~left) === 0 || (holders & ~right) === 0);
      if (holders & (left | right) && !summedBefore) cost *= size;
    }
    return cost;
  };
  const costs = new Float64Array(everything + 1);
  const halves = new Int32Array(everything + 1);
  for (let subset = 1; subset <= everything; subset++) {
    for (let right = (subset - 1) & subset; right > (subset ^ right); right = (right - 1) & subset) {
      const cost = costs[right] + costs[subset ^ right] + costOf(subset ^ right, right);
      if (halves[subset] === 0 || cost < costs[subset]) {
        costs[subset] = cost;
        halves[subset] = right;
      }
    }
  }
  const steps: OperandPair[] = [];
  const termOf = (subset: number): number => {
    if (halves[subset] === 0) return 31 - Math.clz32(subset);
    steps.push([termOf(subset ^ halves[subset]), termOf(halves[subset])]);
    return inputs.length + steps.length - 1;
  };
  termOf(everything);
  return steps;
}

/**
 * Repeatedly contracts the pair that shares a label and whose product frees the most memory. Ties go to the cheapest.
 */
function greedyOrder(network: Network): OperandPair[] {
  const terms = new Map(network.inputs.map((labels, term) => [term, [...new Set(labels)]]));
  const steps: OperandPair[] = [];
  while (terms.size > 1) {
    const uses = new Map<Label, number>();
    for (const label of [network.output, ...terms.values()].flat()) uses.set(label, (uses.get(label) ?? 0) + 1);
    const pairs = [...terms].flatMap(([i, left]) =>
      [...terms].filter(([j]) => i < j).map(([j, right]) => ({ i, j, left, right })),
    );
    const linked = pairs.filter(({ left, right }) => left.some((label) => right.includes(label)));
    const candidates = (linked.length > 0 ? linked : pairs).map(({ i, j, left, right }) => {
      const both = [...left, ...right];
      const kept = [...new Set(both)].filter((label) => uses.get(label) !== both.filter((own) => own === label).length);
      const growth = volume(kept, network) - volume(left, network) - volume(right, network);
      return { i, j, kept, growth, cost: volume(both, network) };
    });
    const { i, j, kept } = candidates.reduce((best, next) =>
      (next.growth - best.growth || next.cost - best.cost) < 0 ? next : best,
    );
    terms.delete(i);
    terms.delete(j);
    terms.set(network.inputs.length + steps.length, kept);
    steps.push([i, j]);
  }
  return steps;
}

/** Reads a NumPy path. Each entry removes terms from the list by index, and appends their product. */
function givenOrder(path: readonly unknown[], count: number): OperandPair[] {
  const reject = (reason: string): never =>
    fail("invalid-option", `The path in the option optimize of ${CALLER} ${reason}.`);
  const steps: OperandPair[] = [];
  let terms = range(0, count);
  for (const entry of path[0] === "einsum_path" ? path.slice(1) : path) {
    const places = checkList(CALLER, "option optimize", entry).map((place) =>
      checkInteger(CALLER, "option optimize", place),
    );
    const taken = terms.filter((_, place) => places.includes(place));
    if (taken.length === 0 || taken.length !== places.length)
      reject(`cannot take [${places.join(", ")}] of ${terms.length} terms`);
    const product = taken.reduce((left, right) => count + steps.push([left, right]) - 1);
    terms = [...terms.filter((term) => !taken.includes(term)), product];
  }
  return terms.length === 1 ? steps : reject(`leaves ${terms.length} terms`);
}

export function contractionOrder(network: Network, optimize: unknown): OperandPair[] {
  const count = network.inputs.length;
  if (Array.isArray(optimize)) return givenOrder(optimize, count);
  if (optimize === false) return givenOrder([range(0, count)], count);
  const requested = optimize === true ? "optimal" : optimize;
  const method = checkChoice(CALLER, "option optimize", requested, ["auto", "optimal", "greedy"] as const);
  return method !== "greedy" && count <= MAX_SEARCHED_OPERANDS[method] ? optimalOrder(network) : greedyOrder(network);
}
