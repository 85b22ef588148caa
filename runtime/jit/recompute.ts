import { bytesPerElement, type TypedArray } from "../arrays.ts";
import type { Sizes } from "../sizes.ts";
import { type Recipe, Storage } from "../storage.ts";
import type { WasmFunctionManifest } from "../wasm/frame.ts";
import { type JittedFunction, type JittedModule, LARGE_BYTES, type Leaves, loadJitted } from "./function.ts";

// Rematerialization. In `for (…) x.add(1).data()` each result is garbage by the next call, but nothing can tell: neither
// finalizers nor weak references work in a synchronous loop. So evicting a result means copying it to the JavaScript heap,
// which for a simple function takes several times as long as the call. Such a result gets a recipe instead. The heap drops
// it without a copy, and in the rare case that it is used after all, the call runs again and gives the same bits.

// A copy into fresh pages goes at about this speed. A recipe must be no slower than the copy that it spares.
const COPIED_BYTES_PER_MS = 2e6;

// A call that takes up to this many times the fastest one was probably interrupted. Beyond that, its data made it slower.
const MAX_NOISE = 8;

// A recipe keeps its inputs and weights alive. They may be this many times the result: two operands, and a few small ones.
const MAX_RETAINED_RATIO = 2.25;

// The most calls that one recipe may repeat. It ends the chain of recipes in `for (…) x = f(x)`.
const MAX_CALLS = 8;

/** An array that never changes, and the storage that had it. That may still be resident, or have been disposed since. */
interface Snapshot {
  readonly storage: Storage;
  readonly array: TypedArray;
}

type Ingredient = number | Snapshot | Recipe;

/** Whether running the function again has no effect but to give the same results, each in a block of its own. */
const isRepeatable = ({ log, timeLimit, stages, resident, outputs }: WasmFunctionManifest): boolean =>
  !log && !timeLimit && !stages && !resident && outputs.every(({ reuses }) => reuses === undefined);

const bytesOf = ({ dtype, length }: Storage): number => length * bytesPerElement(dtype);

/** What stands for `leaf` in a recipe, if anything can without a copy. */
function ingredientOf(leaf: Storage | number): Ingredient | undefined {
  if (typeof leaf === "number") return leaf;
  const array = leaf.immutableArray;
  return array ? { storage: leaf, array } : leaf.recipe;
}

/** A function whose large results carry a recipe, where that is cheaper than saving them. */
class RecomputingFunction {
  readonly #function: JittedFunction;
  readonly #weights: JittedModule["weights"];
  /** The sizes of the last timed call, and the shortest time of a call with those. */
  #sizes: Sizes | undefined;
  #fastestMs = Infinity;
  #released = false;

  constructor(module: JittedModule) {
    this.#function = loadJitted(module);
    this.#weights = module.weights;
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
    const ingredients: Ingredient[] = [];
    const retained = new Map<object, number>(this.#weights.map((weight) => [weight, weight.bytes]));
    let costMs = ownCostMs;
    let calls = 1;
    for (const leaf of leaves) {
      const ingredient = ingredientOf(leaf);
      if (ingredient === undefined) return;
      ingredients.push(ingredient);
      if (typeof ingredient === "number") continue;
      if ("array" in ingredient) {
        retained.set(ingredient.array, ingredient.array.byteLength);
      } else {
        for (const [holder, bytes] of ingredient.retained) retained.set(holder, bytes);
        costMs += ingredient.costMs;
        calls += ingredient.calls;
      }
    }
    if (calls > MAX_CALLS) return;
    const retainedBytes = [...retained.values()].reduce((sum, bytes) => sum + bytes, 0);
    for (const [output, result] of results.entries()) {
      const bytes = bytesOf(result);
      if (bytes < LARGE_BYTES || costMs > bytes / COPIED_BYTES_PER_MS || retainedBytes > MAX_RETAINED_RATIO * bytes)
        continue;
      // Unlike a closure, a bound method cannot keep `leaves` and `results` alive.
      result.recipe = { costMs, calls, retained, run: this.#repeat.bind(this, ingredients, sizes, output) };
    }
  }

  /** Runs a call again, and gives its result at `output`. */
  #repeat(ingredients: readonly Ingredient[], sizes: Sizes, output: number): Storage {
    const temporaries: Storage[] = [];
    const leafOf = (ingredient: Ingredient): Storage | number => {
      if (typeof ingredient === "number") return ingredient;
      if ("array" in ingredient && !ingredient.storage.disposed) return ingredient.storage;
      const temporary =
        "array" in ingredient
          ? new Storage(ingredient.storage.dtype, ingredient.storage.length, ingredient.array)
          : ingredient.run();
      temporaries.push(temporary);
      return temporary;
    };
    try {
      const results = this.#function.callAside(ingredients.map(leafOf), sizes);
      temporaries.push(...results.filter((_, i) => i !== output));
      return results[output];
    } finally {
      for (const temporary of temporaries) temporary.dispose();
      if (this.#released) this.#function.release();
    }
  }
}

/** `loadJitted`, for results that are seldom disposed. */
export const loadRecomputing = (module: JittedModule): Pick<JittedFunction, "call" | "release"> =>
  isRepeatable(module.functions[0]) ? new RecomputingFunction(module) : loadJitted(module);
