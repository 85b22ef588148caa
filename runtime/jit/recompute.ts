import { bytesPerElement, copyOf, type TypedArray } from "../arrays.ts";
import type { Sizes } from "../sizes.ts";
import { type Recipe, Storage, type Temporaries } from "../storage.ts";
import type { WasmFunctionManifest } from "../wasm/frame.ts";
import { type JittedFunction, type JittedModule, LARGE_BYTES, loadJitted } from "./function.ts";
import type { Leaves } from "./leaves.ts";

// Rematerialization. In `for (…) x.add(1).data()` each result is garbage by the next call, but nothing can tell: neither
// finalizers nor weak references work in a synchronous loop. So evicting a result means copying it to the JavaScript heap,
// which for a simple function takes several times as long as the call. Such a result gets a recipe instead. The heap drops
// it without a copy, and in the rare case that it is used after all, the call runs again and gives the same bits.

/** About how long a copy into fresh pages takes. */
const copyMsOf = (bytes: number): number => bytes / 2e6;

// A recipe may take this many times as long as a copy. One that is slower than a copy is used only once the result has
// been read, like the temporary in `x.log().sub(y)`. Such a result is seldom needed again, whereas an unread one
// probably is.
const MAX_COST_RATIO = 6;

// An input that could change or be lost, such as the mean in `x.sub(x.mean(0))`, is copied if it is at most this
// fraction of the result.
const MAX_COPIED_RATIO = 1 / 16;

// A call that takes up to this many times the fastest one was probably interrupted. Beyond that, its data made it slower.
const MAX_NOISE = 8;

// A recipe keeps its inputs and weights alive. They may take this many times the result's size, which allows for two
// operands and a few small ones.
const MAX_RETAINED_RATIO = 2.25;

// The most calls that one recipe may repeat. It ends the chain of recipes in `for (…) x = f(x)`.
const MAX_CALLS = 12;

// The most arrays that one recipe may refer to.
const MAX_RETAINED = 64;

/**
 * An immutable input of a recipe. Its storage is used if it still exists, since that may be resident. Otherwise the
 * array is.
 */
interface Snapshot {
  readonly storage: Storage;
  readonly array: TypedArray;
}

type RecipeInput = number | Snapshot | Recipe;

/** Whether running the function again has no effect but to give the same results, each in a block of its own. */
const isRepeatable = ({ log, timeLimit, stages, resident, outputs }: WasmFunctionManifest): boolean =>
  !log && !timeLimit && !stages && !resident && outputs.every(({ reuses }) => reuses === undefined);

const bytesOf = ({ dtype, length }: Storage): number => length * bytesPerElement(dtype);

/** Whether `leaf` can go into a recipe only as a copy. */
const needsCopy = (leaf: Storage | number): leaf is Storage =>
  typeof leaf !== "number" && !leaf.immutableArray && !leaf.recipe;

/** For lists this short, a `Set` would take longer than the rest of a call. */
function addOnce<T>(list: T[], item: T): void {
  if (!list.includes(item)) list.push(item);
}

function recipeInputOf(leaf: Storage | number): RecipeInput {
  if (typeof leaf === "number") return leaf;
  if (leaf.recipe) return leaf.recipe;
  if (leaf.immutableArray) return { storage: leaf, array: leaf.immutableArray };
  const array = copyOf(leaf.dtype, leaf.view());
  return { storage: new Storage(leaf.dtype, leaf.length, array), array };
}

/** What to pass for `input` when a call is repeated. */
function leafOf(input: RecipeInput, temporaries: Temporaries): Storage | number {
  if (typeof input === "number") return input;
  if ("array" in input && !input.storage.disposed) return input.storage;
  let leaf = temporaries.get(input);
  if (leaf) return leaf;
  if ("array" in input) leaf = new Storage(input.storage.dtype, input.storage.length, input.array);
  else leaf = input.run(temporaries);
  temporaries.set(input, leaf);
  return leaf;
}

/** A function whose large results carry a recipe, where that is cheaper than saving them. */
class RecomputingFunction {
  readonly #function: JittedFunction;
  readonly #weights: { readonly byteLength: number };
  /** The sizes of the last timed call, and the shortest time of a call with those. */
  #sizes: Sizes | undefined;
  #fastestMs = Infinity;
  #released = false;

  constructor(module: JittedModule) {
    this.#function = loadJitted(module);
    this.#weights = { byteLength: module.weights.reduce((sum, { bytes }) => sum + bytes, 0) };
  }

  call(leaves: Leaves, sizes: Sizes): Storage[] {
    this.#released = false;
    const results = this.#function.call(leaves, sizes);
    const { runMs } = this.#function;
    if (runMs === undefined) return results;
    this.#fastestMs = sizes === this.#sizes ? Math.min(this.#fastestMs, runMs) : runMs;
    this.#sizes = sizes;
    this.#attachRecipes(results, leaves, sizes, Math.max(this.#fastestMs, runMs / MAX_NOISE));
    return results;
  }

  release(): void {
    this.#released = true;
    this.#function.release();
  }

  #attachRecipes(results: readonly Storage[], leaves: Leaves, sizes: Sizes, ownCostMs: number): void {
    const largest = results.reduce((most, result) => Math.max(most, bytesOf(result)), 0);
    if (ownCostMs > MAX_COST_RATIO * copyMsOf(largest)) return;
    const copied = leaves.reduce<number>((sum, leaf) => sum + (needsCopy(leaf) ? bytesOf(leaf) : 0), 0);
    if (copied > MAX_COPIED_RATIO * largest) return;
    const inputs = leaves.map(recipeInputOf);
    const retained: Recipe["retained"][number][] = [this.#weights];
    const steps: Recipe[] = [];
    for (const input of inputs) {
      if (typeof input === "number") continue;
      if ("array" in input) {
        addOnce(retained, input.array);
      } else {
        for (const holder of input.retained) addOnce(retained, holder);
        for (const step of input.steps) addOnce(steps, step);
        addOnce(steps, input);
      }
      if (steps.length >= MAX_CALLS || retained.length > MAX_RETAINED) return;
    }
    const costMs = steps.reduce((sum, step) => sum + step.ownCostMs, ownCostMs);
    const retainedBytes = retained.reduce((sum, { byteLength }) => sum + byteLength, 0);
    for (let output = 0; output < results.length; output++) {
      const bytes = bytesOf(results[output]);
      if (bytes < LARGE_BYTES || retainedBytes > MAX_RETAINED_RATIO * bytes) continue;
      if (costMs > MAX_COST_RATIO * copyMsOf(bytes)) continue;
      const beatsCopy = costMs <= copyMsOf(bytes);
      // Unlike a closure, a bound method cannot keep `leaves` and `results` alive.
      const run = this.#recompute.bind(this, inputs, sizes, output);
      results[output].recipe = { run, steps, ownCostMs, beatsCopy, retained };
    }
  }

  /** Runs a call again, and returns its result at `output`. `shared` is given if this is a step of another recipe. */
  #recompute(inputs: readonly RecipeInput[], sizes: Sizes, output: number, shared?: Temporaries): Storage {
    const temporaries: Temporaries = shared ?? new Map();
    try {
      const leaves = inputs.map((input) => leafOf(input, temporaries));
      const results = this.#function.callAside(leaves, sizes);
      for (const [i, result] of results.entries()) if (i !== output) result.dispose();
      return results[output];
    } finally {
      if (!shared) for (const temporary of temporaries.values()) temporary.dispose();
      if (this.#released) this.#function.release();
    }
  }
}

/** Like `loadJitted`, but attaches recipes to results. It suits callers who seldom dispose of their results. */
export const loadRecomputing = (module: JittedModule): Pick<JittedFunction, "call" | "release"> =>
  isRepeatable(module.functions[0]) ? new RecomputingFunction(module) : loadJitted(module);
