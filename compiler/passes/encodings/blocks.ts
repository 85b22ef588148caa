import type { TypedArray } from "../../../runtime/arrays.ts";
import type { ChannelLayout } from "./channels.ts";

// Rounds a matrix to 4 bits a value, in the layout of ONNX's MatMulNBits. Each channel is cut into blocks along the summed
// axis, and a value is `(code - zero) * scale`, with the zero point and the scale of its block.

export const BLOCK_SIZE = 32;
const LARGEST_CODE = 15;

// How many steps the range of a block is divided into, for each candidate scale. With over 15, the extremes are clipped, and
// the other values gain precision. More candidates than these lower the error by little.
const STEP_COUNTS = [15, 14, 14.5, 15.33, 15.67, 16, 16.5];

export interface BlockWeight extends ChannelLayout {
  readonly encoding: "uint4";
  /** How many values a channel has. Its last block is padded with zeros. */
  readonly terms: number;
  /** `[channels, blocks, 16]`, two to a byte, with the first in the low bits. */
  readonly codes: Uint8Array;
  /** `[channels, blocks]`, as are the `zeros`. */
  readonly scales: Float32Array;
  readonly zeros: Uint8Array;
}

interface ScaleAndZero {
  readonly scale: number;
  readonly zero: number;
}

/** Returns the code nearest to `steps` times the scale. It clamps without branches, which a processor could not predict here. */
function codeOf(steps: number, zero: number): number {
  const code = (steps + zero + 0.5) | 0;
  const atLeastZero = code & ~(code >> 31);
  return (atLeastZero | ((LARGEST_CODE - atLeastZero) >> 31)) & LARGEST_CODE;
}

/** Rounds `block` with each candidate scale, refits the scale by least squares, and returns the fit with the least error. */
function bestScaleAndZero(block: Float32Array): ScaleAndZero {
  let low = 0;
  let high = 0;
  for (let i = 0; i < BLOCK_SIZE; i++) {
    if (block[i] < low) low = block[i];
    if (block[i] > high) high = block[i];
  }
  let scale = 0;
  let bestZero = 0;
  let mostExplained = 0;
  for (const stepCount of STEP_COUNTS) {
    const inverse = stepCount / (high - low);
    const zero = codeOf((-(low + high) / 2) * inverse + LARGEST_CODE / 2, 0);
    let correlation = 0;
    let squares = 0;
    for (let i = 0; i < BLOCK_SIZE; i++) {
      const steps = codeOf(block[i] * inverse, zero) - zero;
      correlation += steps * block[i];
      squares += steps * steps;
    }
    // The squared error is the squared norm of the block, less this.
    const explained = (correlation * correlation) / squares;
    if (explained > mostExplained) {
      mostExplained = explained;
      scale = correlation / squares;
      bestZero = zero;
    }
  }
  return { scale: Math.fround(scale), zero: bestZero };
}

/** Quantizes `exact` to 4 bits, if it is a factor of a matmul whose sums are at least a block long. */
export function asBlocks(exact: TypedArray, layout: ChannelLayout): BlockWeight | undefined {
  const { channels, run, interleaved, matrix } = layout;
  const terms = exact.length / channels;
  if (!matrix || terms < BLOCK_SIZE || !(interleaved || run === terms)) return undefined;
  const termStride = interleaved ? channels : 1;
  const blocks = Math.ceil(terms / BLOCK_SIZE);
  const codes = new Uint8Array((channels * blocks * BLOCK_SIZE) / 2);
  const scales = new Float32Array(channels * blocks);
  const zeros = new Uint8Array(channels * blocks);
  const block = new Float32Array(BLOCK_SIZE);
  for (let index = 0; index < scales.length; index++) {
    const firstTerm = (index % blocks) * BLOCK_SIZE;
    const start = Math.floor(index / blocks) * run + firstTerm * termStride;
    for (let i = 0; i < BLOCK_SIZE; i++) block[i] = firstTerm + i < terms ? exact[start + i * termStride] : 0;
    const { scale, zero } = bestScaleAndZero(block);
    scales[index] = scale;
    zeros[index] = zero;
    const inverse = scale === 0 ? 0 : 1 / scale;
    for (let i = 0; i < BLOCK_SIZE; i++) {
      const code = codeOf(block[i] * inverse, zero);
      codes[index * (BLOCK_SIZE / 2) + (i >> 1)] |= code << (4 * (i & 1));
    }
  }
  return { ...layout, encoding: "uint4", terms, codes, scales, zeros };
}

/** Returns the decoded value of `weight` at `position` in the original matrix. */
export function blockValue(
  { channels, terms, interleaved, codes, scales, zeros }: BlockWeight,
  position: number,
): number {
  const channel = interleaved ? position % channels : Math.floor(position / terms);
  const term = interleaved ? Math.floor(position / channels) : position % terms;
  const index = channel * (scales.length / channels) + Math.floor(term / BLOCK_SIZE);
  const byte = codes[(index * BLOCK_SIZE + (term % BLOCK_SIZE)) >>> 1];
  return (((byte >> (4 * (term & 1))) & LARGEST_CODE) - zeros[index]) * scales[index];
}
