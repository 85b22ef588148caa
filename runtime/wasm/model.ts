import { copyOf, type TypedArray, viewOf } from "../arrays.ts";
import { bindArguments, bindSizes } from "../artefact/arguments.ts";
import { clear, preparedViews } from "../artefact/prepared.ts";
import { statusFailure } from "../checks.ts";
import { evaluateSize, type Sizes, selectVariant } from "../sizes.ts";
import { unflatten } from "../structure.ts";
import {
  type CallLayout,
  FRAME,
  instantiate,
  type Link,
  layOutCall,
  type PlacedTensor,
  type WasmExports,
  type WasmFunctionManifest,
} from "./frame.ts";
import { growTo, MARGIN, type NewMemory, newMemory, roundUp } from "./memory.ts";

export interface WasmModelManifest {
  readonly functions: readonly WasmFunctionManifest[];
  readonly staticBytes: number;
  /** Set for a module that imports more than its memory. */
  readonly instantiate?: Link;
  /** Set for a module that threads share. */
  readonly memory?: (newMemory: NewMemory) => WebAssembly.Memory;
}

/** An instance and its memory: the statics, then the prepared calls, then whichever plain call is running. */
interface Arena {
  readonly memory: WebAssembly.Memory;
  readonly exports: WasmExports;
  /** The end of the prepared calls. */
  top: number;
  /** Set once a prepared call has views of the memory, which growing would detach. */
  pinned: boolean;
}

const STATICS = MARGIN;

// What a memory gains, beyond doubling, before it is pinned. Pages that are never touched cost nothing.
const SPARE_BYTES = 4 * 2 ** 20;

/** The methods of an artefact. */
export function createModel(manifest: WasmModelManifest, module: WebAssembly.Module, weights: Uint8Array): object {
  const staticsEnd = STATICS + roundUp(manifest.staticBytes);

  function newArena(statics: Uint8Array): Arena {
    const memory = manifest.memory?.(newMemory) ?? newMemory();
    growTo(memory, staticsEnd);
    viewOf("uint8", memory.buffer, STATICS, statics.length).set(statics);
    return { memory, exports: (manifest.instantiate ?? instantiate)(module, memory), top: staticsEnd, pinned: false };
  }

  let arena = newArena(weights);
  arena.exports.setup(STATICS);

  /** Lays out a call above the prepared ones. If a pinned memory is too small, it is left to them and a new one made. */
  function begin(name: string, sizes: Sizes, pin: boolean) {
    const position = selectVariant(manifest.functions, name, sizes);
    const fn = manifest.functions[position];
    const layout: CallLayout = layOutCall(fn, sizes);
    const capacity = arena.memory.buffer.byteLength;
    if (arena.pinned && arena.top + layout.bytes + MARGIN > capacity) {
      arena = newArena(new Uint8Array(arena.memory.buffer, STATICS, manifest.staticBytes));
    }
    const { memory, exports, top: frame } = arena;
    const top = frame + layout.bytes;
    growTo(memory, top);
    try {
      if (pin && !arena.pinned) growTo(memory, top + Math.min(capacity + 4 * layout.bytes, 2 ** 28) + SPARE_BYTES);
    } catch {
      // Near its limit a memory does without room to spare.
    }
    if (pin) Object.assign(arena, { top, pinned: true });

    const { buffer } = memory;
    const tensors = [...layout.inputs, ...layout.outputs];
    const words = new Uint32Array(buffer, frame, FRAME.sizes + fn.symbols.length + tensors.length);
    const addressOf = (tensor: PlacedTensor): number => frame + (tensor.offset as number);
    words.set([
      0,
      STATICS,
      frame + layout.scratch,
      ...fn.symbols.map((symbol) => evaluateSize(symbol, sizes)),
      ...tensors.map(addressOf),
    ]);
    const view = (tensor: PlacedTensor): TypedArray => viewOf(tensor.dtype, buffer, addressOf(tensor), tensor.length);
    const entry = exports[position];
    const run = (): void => {
      entry(frame);
      const status = words[FRAME.status];
      if (status === 0) return;
      words[FRAME.status] = 0;
      if (fn.readLog) return fn.readLog(buffer, frame + layout.scratch, sizes);
      throw statusFailure(fn.checks, status);
    };
    return { fn, layout, inputs: layout.inputs.map(view), outputs: layout.outputs.map(view), run };
  }

  /** The variants of a method take the same arguments, so any of them serves as `declared`. */
  function method(declared: WasmFunctionManifest) {
    const call = (...args: unknown[]): unknown => {
      const bound = bindArguments(declared, args);
      const { fn, layout, inputs, outputs, run } = begin(declared.name, bound.sizes, false);
      for (const [i, input] of inputs.entries()) input.set(bound.inputs[i]);
      run();
      const results = layout.outputs.map(({ dtype, shape }, i) => ({ dtype, shape, data: copyOf(dtype, outputs[i]) }));
      return unflatten(fn.signature.result, results);
    };

    call.prepare = (sizes?: Record<string, number>) => {
      const { fn, inputs, outputs, run } = begin(declared.name, bindSizes(declared, sizes), true);
      for (const view of [...inputs, ...outputs]) clear(view);
      const { convertNumbers, carries, ...views } = preparedViews(fn, inputs, outputs);
      // An output shares memory with no input but its own, so the order of the copies is free even where states swap.
      const copies = carries.filter(({ output }) => fn.outputs[output].reuses === undefined);
      const step = (): void => {
        convertNumbers();
        run();
        for (let i = 0; i < copies.length; i++) inputs[copies[i].input].set(outputs[copies[i].output]);
      };
      return { ...views, run: step };
    };
    return call;
  }

  return Object.fromEntries(manifest.functions.map((fn) => [fn.name, method(fn)]));
}
