import { bytesPerElement, storedLength } from "../arrays.ts";
import type { FunctionManifest, OutputSlot, Size, TensorSlot } from "../manifest.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import { roundUp } from "./memory.ts";
import type { TileFamily } from "./tile-probe.ts";

// The calling convention of compiled wasm functions.

/**
 * A compiled function takes one argument: the address of its frame, which is a list of 32-bit words.
 *
 *     status, statics, scratch, sizes..., input addresses..., output addresses...
 *
 * These are the offsets of the first words. Sizes, inputs and outputs are in the order of the manifest.
 */
export const FRAME = { status: 0, statics: 1, scratch: 2, sizes: 3 } as const;

export interface WasmFunctionManifest extends FunctionManifest {
  /** The bytes of temporaries that a call needs. */
  readonly scratch: Size;
  /** The families of matmul tiles that it uses. The runtime picks the fastest tile of each (see tile-probe.ts). */
  readonly tileFamilies?: readonly TileFamily[];
}

/**
 * A module exports each function under its index, and `setup`. `statics` is the address of the weight table, which has
 * a word for each weight: its byte offset from the table. `setup` computes the weights that are derived from others.
 */
export interface WasmExports {
  readonly [position: number]: (frame: number) => void;
  setup(statics: number): void;
}

/** Instantiates a module. `env` holds the extra imports that a module with threads needs. */
export type Instantiator = (
  module: WebAssembly.Module,
  memory: WebAssembly.Memory,
  env?: WebAssembly.ModuleImports,
) => WasmExports;

/** An input or output in one call. */
export interface PlacedTensor extends Omit<TensorSlot, "shape"> {
  readonly shape: readonly number[];
  readonly length: number;
  readonly bytes: number;
  /** The word of the frame that holds its address. */
  readonly word: number;
  /** Its byte offset from the start of the frame, or `undefined` if it needs a block of its own. */
  readonly offset: number | undefined;
}

/** Lays out the memory of one call: the frame, then each tensor of at most `inlineBytes`, then the scratch space. */
export function layOutCall(manifest: WasmFunctionManifest, sizes: Sizes, inlineBytes = Infinity) {
  const slots = [...manifest.inputs, ...manifest.outputs];
  const firstWord = FRAME.sizes + manifest.symbols.length;
  let end = roundUp(4 * (firstWord + slots.length));
  const tensors: PlacedTensor[] = [];
  for (const [i, slot] of slots.entries()) {
    const shape = shapeOf(slot, sizes);
    // An output whose size depends on data takes no room here: a stage allocates it.
    const length = storedLength(slot.dtype, shape) || 0;
    const bytes = length * bytesPerElement(slot.dtype);
    const { reuses } = slot as OutputSlot;
    let offset: number | undefined;
    if (reuses !== undefined) {
      offset = tensors[reuses].offset;
    } else if (bytes <= inlineBytes) {
      offset = end;
      end += roundUp(bytes);
    }
    tensors.push({ name: slot.name, dtype: slot.dtype, shape, length, bytes, word: firstWord + i, offset });
  }
  const count = manifest.inputs.length;
  return {
    inputs: tensors.slice(0, count),
    outputs: tensors.slice(count),
    scratch: end,
    bytes: end + roundUp(evaluateSize(manifest.scratch, sizes)),
  };
}

export type CallLayout = ReturnType<typeof layOutCall>;
