import { elementCount } from "../../../runtime/arrays.ts";
import { isStatic } from "../../ir/types.ts";
import { newRegion } from "../helpers.ts";
import type { Pattern } from "../pattern.ts";

// Each stage of a transform passes over all of its lines. Up to this many values stay in the last-level cache.
const MAX_UNBLOCKED_VALUES = 2 ** 19;
// A block of this many, with the two buffers that the stages go between, stays in a small L2 cache.
const BLOCK_VALUES = 2 ** 15;

/** Makes a large batch of transforms a `scan` over blocks of lines, so that a block stays in the cache through all stages. */
export const blockFourier: Pattern = {
  name: "BlockFourier",
  kinds: ["fft", "rfft", "irfft"],
  rewrite(b, { kind, inputs, attributes, results }) {
    const { dtype, shape } = inputs[0].type;
    if (!isStatic(shape) || elementCount(shape) <= MAX_UNBLOCKED_VALUES) return undefined;
    const lines = elementCount(shape.slice(0, -1));
    const length = shape[shape.length - 1];
    let rows = Math.max(Math.floor(BLOCK_VALUES / length), 1);
    while (lines % rows !== 0) rows--;
    if (rows === lines) return undefined;
    const blockType = { dtype, shape: [rows, length] };
    const body = newRegion(b, kind, [inputs.map(() => blockType)], (inner, block) =>
      inner.emit(kind, block, attributes),
    );
    const blocks = inputs.map((input) => b.reshape(input, [lines / rows, rows, length]));
    return b
      .emit("scan", blocks, { constants: 0, carries: 0, length: lines / rows, reverse: false }, [body])
      .map((stacked, i) => b.reshape(stacked, results[i].type.shape));
  },
};
