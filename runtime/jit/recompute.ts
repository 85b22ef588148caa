import { bytesPerElement, copyOf, type TypedArray } from "../arrays.ts";
import type { Sizes } from "../sizes.ts";
import { type Recipe, Storage } from "../storage.ts";
import type { WasmFunctionManifest } from "../wasm/frame.ts";
import { type JittedFunction, type JittedModule, LARGE_BYTES, type Leaves, loadJitted } from "./function.ts";

// Rematerialization. In `for (…) x.add(1).data()` each result is garbage by the next call, but nothing can tell: neither
// finalizers nor weak references work in a synchronous loop. So evicting a result means copying it to the JavaScript heap,
// which for a simple function takes several times as long as the call. Such a result gets a recipe instead. The heap drops
// it without a copy, and in the rare case that it is used after all, the call runs again and gives the same bits.

/** About how long a copy into fresh pages takes. */
const copyMsOf = (bytes: number): number => bytes / 2e6;

// A recipe may take this many times as long as a copy. One that is slower than a copy serves only for a result that has
// been read, as a temporary in `x.log().sub(y)` has. That is seldom wanted again, whereas an unread one is yet to be used.
const MAX_COST_RATIO = 6;

// Small inputs that could change or be lost, such as the mean in `x.sub(x.mean(0))`, are copied: up to this share of the result.
const MAX_COPIED_RATIO = 1 / 16;

// A call that takes up to this many times the fastest one was probably interrupted. Beyond that, its data made it slower.
const MAX_NOISE = 8;

// A recipe keeps its inputs and weights alive. They may be this many times the result: two operands, and a few small ones.
const MAX_RETAINED_RATIO = 2.25;

// The most calls that one recipe may repeat. It ends the chain of recipes in `for (…) x = f(x)`.
const MAX_CALLS = 12;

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

/** Whether `leaf` can go into a recipe only as a copy. */
const needsCopy = (leaf: Storage | number): leaf is Storage =>
  typeof leaf !== "number" && !leaf.immutableArray && !leaf.recipe;

const totalOf = (numbers: Iterable<number>): number => [...numbers].reduce((sum, number) => sum + number, 0);

function ingredientOf(leaf: Storage | number): Ingredient {
  if (typeof leaf === "number") return leaf;
  if (leaf.recipe) return leaf.recipe;
  if (leaf.immutableArray) return { storage: leaf, array: leaf.immutableArray };
  const array = copyOf(leaf.dtype, leaf.view());
  return { storage: new Storage(leaf.dtype, leaf.length, array), array };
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
    const largest = results.reduce((most, result) => Math.max(most, bytesOf(result)), 0);
    if (ownCostMs > MAX_COST_RATIO * copyMsOf(largest)) return;
    if (totalOf(leaves.filter(needsCopy).map(bytesOf)) > MAX_COPIED_RATIO * largest) return;
    const ingredients = leaves.map(ingredientOf);
    const retained = new Map<object, number>(this.#weights.map((weight) => [weight, weight.bytes]));
    let costMs = ownCostMs;
    let calls = 1;
    for (const ingredient of ingredients) {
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
    const retainedBytes = totalOf(retained.values());
    for (const [output, result] of results.entries()) {
      const bytes = bytesOf(result);
      if (bytes < LARGE_BYTES || retainedBytes > MAX_RETAINED_RATIO * bytes) continue;
      if (costMs > MAX_COST_RATIO * copyMsOf(bytes)) continue;
      const beatsCopy = costMs <= copyMsOf(bytes);
      // Unlike a closure, a bound method cannot keep `leaves` and `results` alive.
      result.recipe = { costMs, beatsCopy, calls, retained, run: this.#repeat.bind(this, ingredients, sizes, output) };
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
