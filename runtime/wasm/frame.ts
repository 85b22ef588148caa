import { bytesPerElement, storedLength } from "../arrays.ts";
import type { FunctionManifest, OutputSlot, Size, TensorSlot } from "../manifest.ts";
import { evaluateSize, type Sizes, shapeOf } from "../sizes.ts";
import { roundUp } from "./memory.ts";
import type { TileFamily } from "./tile-probe.ts";

/**
 * A compiled function takes one argument: the address of its frame, a list of 32-bit words. After these come the named
 * sizes, the addresses of the inputs and the addresses of the outputs, each in the order of the manifest.
 */
export const FRAME = { status: 0, statics: 1, scratch: 2, sizes: 3 } as const;

export interface WasmFunctionManifest extends FunctionManifest {
  /** The bytes of temporaries that a call needs. */
  readonly scratch: Size;
  /** The families of tiles that it takes the fastest from. */
  readonly tileFamilies?: readonly TileFamily[];
}

/**
 * A module exports its functions under their positions, and `setup(statics)`. The statics begin with a table: a word for
 * each weight, which is its distance from the table. `setup` computes the weights that are made from others.
 */
export interface WasmExports {
  readonly [position: number]: (frame: number) => void;
  setup(statics: number): void;
}

/** Makes an instance. `env` is what the module imports for threads. */
export type Link = (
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
  /** From the start of the frame; `undefined` if it is to lie elsewhere. */
  readonly offset: number | undefined;
}

/** The memory of one call: the frame, the tensors of at most `inlineBytes`, and the scratch space. */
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
    const offset = reuses !== undefined ? tensors[reuses].offset : bytes <= inlineBytes ? end : undefined;
    if (reuses === undefined && offset !== undefined) end += roundUp(bytes);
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
