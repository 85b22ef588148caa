import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import type { FunctionManifest, Growth } from "../manifest.ts";
import { evaluateSize, type Sizes, selectVariant } from "../sizes.ts";
import { bindSizes } from "./arguments.ts";
import type { PreparedCall } from "./model.ts";
import type { State, StateHandle, StateTensor } from "./state.ts";

/**
 * Prepares a call whose state is a growing cache. Its views are sized for the last run that fits the capacity, and each
 * run derives its sizes from `handle.length`. `prepare` receives the largest sizes, and all that may occur.
 */
export function prepareGrowing(
  fn: FunctionManifest,
  given: Record<string, number> | undefined,
  handle: StateHandle,
  state: State<StateTensor>,
  prepare: (largest: Sizes, all: Iterable<Sizes>) => PreparedCall,
): PreparedCall {
  const growth = fn.growth as Growth;
  const [lengthName] = growth.sizes;
  const sizesWhenEmpty = bindSizes({ ...fn, symbols: fn.symbols.filter((symbol) => symbol !== lengthName) }, given);
  const capacity = sizesWhenEmpty.get(growth.capacity) as number;
  const count = evaluateSize(growth.count, sizesWhenEmpty);

  function sizesAt(length: number): Sizes {
    if (!Number.isInteger(length) || length < 0) {
      throw new TracefuseError("invalid-argument", `state.length must be a whole number, but is ${length}.`);
    }
    if (length + count > capacity) {
      const reason = `${fn.name} would make the cache ${length + count} long, but its capacity is ${capacity}.`;
      throw new TracefuseError("limit-exceeded", `${reason} Reset it, or prepare a larger one.`);
    }
    const sizes = new Map(sizesWhenEmpty);
    for (const name of growth.sizes) sizes.set(name, (sizesWhenEmpty.get(name) ?? 0) + length);
    return sizes;
  }

  function* allSizes(): Iterable<Sizes> {
    for (let length = 0; length + count <= capacity; length++) yield sizesAt(length);
  }

  const largest = sizesAt(Math.max(capacity - count, 0));
  checkCounts(fn, largest);
  const call = prepare(largest, allSizes());
  handle.length ??= 0;

  function run(): unknown {
    const length = handle.length as number;
    const sizes = sizesAt(length);
    selectVariant([fn], fn.name, sizes);
    const done = call.run(sizes) as Promise<void> | undefined;
    // A run that appends nothing has no length to restore if it fails, and the runs queued behind it may still succeed.
    if (count === 0) return done;
    handle.length = length + count;
    const { generation } = state;
    return done?.catch((failure) => {
      // Runs that were queued behind this one fail with it, and the first decides the length.
      if (generation === state.generation) {
        handle.length = length;
        state.generation++;
      }
      throw failure;
    });
  }

  // Hide the last input: it is empty, and exists only so that its shape passes the length.
  const inputs = Object.getOwnPropertyDescriptors(call.inputs) as PropertyDescriptorMap;
  delete inputs[fn.inputs[fn.inputs.length - 1].name];
  return { ...call, inputs: Object.freeze(Object.defineProperties({}, inputs)), run };
}
