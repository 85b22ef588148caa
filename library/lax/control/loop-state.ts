import { dependsOnData } from "../../../compiler/ir/data-sizes.ts";
import { type DType, isInteger } from "../../../compiler/ir/dtype.ts";
import { TracefuseError } from "../../../runtime/errors.ts";
import type { Structure } from "../../../runtime/manifest.ts";
import { isWeak, isWhole, toTensor } from "../../core/operands.ts";
import type { Tensor, TensorLike } from "../../core/tensor.ts";
import { flatten, unflatten } from "../../core/trees.ts";
import { broadcast, mayMatch } from "../../primitives/views.ts";
import { accessPaths, checkAgreement, matchingLeaves, toResultTensor } from "./agreement.ts";
import { conversionsOf, type Region, type RegionParameter } from "./region.ts";

// Infers the dtypes of a loop's state. A plain number in the initial state has no dtype: in `[0, x]`, the 0 may be an
// int32 counter or a float32 sum. So the body is traced with a guess, and traced again until the dtypes stop changing.

/** The state of a loop, for one attempt at tracing it. */
export interface LoopState {
  readonly slots: readonly RegionParameter[];
  /** Builds the tree that the user's functions take from the first parameters of their region. */
  tree(parameters: readonly Tensor[]): unknown;
  /** Converts the tree that the user's body returned to the results of its region. */
  next(tree: unknown): Tensor[];
}

/** For each leaf of the state, its dtype, or `undefined` while it is still a number. */
type DTypeGuess = readonly (DType | undefined)[];

interface Attempt {
  readonly guess: DTypeGuess;
  readonly regions: Region[];
  /** The next state, and for each leaf whether the body returned a plain number. */
  readonly next: readonly Tensor[];
  readonly givenWeak: readonly boolean[];
}

export interface TracedLoop {
  readonly regions: readonly Region[];
  readonly initial: readonly Tensor[];
  readonly structure: Structure;
}

/**
 * Gives `next` the shape of its slot, where its own shape depends on data. Each iteration then checks that the two
 * agree.
 */
function keepingShape(next: Tensor, slot: RegionParameter): Tensor {
  const { shape } = next.type;
  if (!("shape" in slot) || !shape.some(dependsOnData) || !mayMatch(shape, slot.shape)) return next;
  const slotShape = shape.map((size, axis) => (dependsOnData(size) ? slot.shape[axis] : size));
  return broadcast(next, slotShape);
}

/** Traces a loop's regions under one guess after another at the dtypes of its state. */
class StateInference {
  readonly structure: Structure;
  /** The leaves of the initial state. A number stays a number, and anything else is a tensor. */
  readonly leaves: readonly TensorLike[];
  readonly #weak: readonly boolean[];
  readonly #caller: string;
  readonly #trace: (state: LoopState) => Region[];

  constructor(caller: string, init: unknown, trace: (state: LoopState) => Region[]) {
    const given: TensorLike[] = [];
    this.structure = flatten(init, given);
    this.leaves = given.map((leaf) => (isWeak(leaf) ? leaf : toTensor(`The initial state of ${caller}`, leaf)));
    this.#weak = given.map(isWeak);
    this.#caller = caller;
    this.#trace = trace;
  }

  /** Traces until the guess stops changing, and returns the last attempt. Its dtypes may still disagree. */
  run(): Attempt {
    const first = this.leaves.map((leaf, i) => (this.#weak[i] ? undefined : (leaf as Tensor).dtype));
    let last = this.#attemptWithCounters(first);
    // Each number gets a dtype, and may then widen.
    for (let changes = 3 * this.#weak.filter(Boolean).length; changes > 0; changes--) {
      const guess = this.#nextGuess(last);
      if (guess.every((dtype, i) => dtype === last.guess[i])) break;
      last = this.#attemptWithCounters(changes > 1 ? guess : withFloatDefaults(guess));
    }
    return last;
  }

  #attempt(guess: DTypeGuess): Attempt {
    const caller = this.#caller;
    let next: Tensor[] = [];
    let givenWeak: boolean[] = [];
    const slots = guess.map((dtype, i): RegionParameter => {
      if (!this.#weak[i]) return (this.leaves[i] as Tensor).type;
      return dtype ? { dtype, shape: [] } : { number: this.leaves[i] };
    });
    const regions = this.#trace({
      slots,
      tree: (parameters) => unflatten(this.structure, parameters),
      next: (tree) => {
        const results = matchingLeaves(this.structure, tree, `In ${caller}, the body's next state`);
        givenWeak = results.map(isWeak);
        next = results.map((result, i) =>
          keepingShape(toResultTensor(`The body of ${caller}`, result, guess[i]), slots[i]),
        );
        return next;
      },
    });
    return { guess, regions, next, givenWeak };
  }

  /**
   * `i.add(1)` of a plain number is a float, which cannot be an index. If the body fails for that reason, retry with one
   * whole number as int32, and then with all of them.
   */
  #attemptWithCounters(guess: DTypeGuess): Attempt {
    try {
      return this.#attempt(guess);
    } catch (error) {
      if (!(error instanceof TracefuseError) || !["invalid-index", "dtype-mismatch"].includes(error.code)) throw error;
      const counters = [...guess.keys()].filter((i) => !guess[i] && this.#mayBeCounter(i));
      const choices = counters.map((i) => [i]);
      if (counters.length > 1) choices.push(counters);
      for (const chosen of choices) {
        try {
          return this.#attempt(guess.map((dtype, i) => (chosen.includes(i) ? "int32" : dtype)));
        } catch (other) {
          if (!(other instanceof TracefuseError)) throw other;
        }
      }
      throw error;
    }
  }

  /** Integers are decided first, since a number that meets one in the next trace becomes an integer too. */
  #nextGuess({ guess, regions, next, givenWeak }: Attempt): DTypeGuess {
    const integers = guess.map((dtype, i) => {
      if (dtype) return this.#weak[i] ? next[i].dtype : dtype;
      if (!givenWeak[i] && next[i].dtype !== "float32") return next[i].dtype;
      const met = regions.flatMap((region) => conversionsOf(region, i)).filter(isInteger);
      if (met.length === 0 || !this.#mayBeCounter(i)) return undefined;
      return met.includes("int32") ? "int32" : met[0];
    });
    return integers.some((dtype, i) => dtype !== guess[i]) ? integers : withFloatDefaults(integers);
  }

  #mayBeCounter(leaf: number): boolean {
    return this.#weak[leaf] && isWhole(this.#caller, this.leaves[leaf]);
  }
}

const withFloatDefaults = (guess: DTypeGuess): DTypeGuess => guess.map((dtype) => dtype ?? "float32");

/** Traces a loop's regions, whose first slots are the state. A number in `init` takes the dtype that the body gives it. */
export function traceLoop(caller: string, init: unknown, trace: (state: LoopState) => Region[]): TracedLoop {
  const inference = new StateInference(caller, init, trace);
  const { structure, leaves } = inference;
  const last = inference.run();
  const initial = leaves.map((leaf, i) => toTensor(`The initial state of ${caller}`, leaf, last.guess[i]));
  for (const [i, path] of accessPaths(structure).entries()) {
    checkAgreement(
      initial[i].type,
      last.next[i].type,
      (before, after) =>
        `The body of ${caller} must keep the shape and dtype of its state, but state${path} goes in as ${before} and comes out as ${after}.`,
    );
  }
  return { regions: last.regions, initial, structure };
}
