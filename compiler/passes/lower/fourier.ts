import { copyOf } from "../../../runtime/arrays.ts";
import type { DType } from "../../ir/dtype.ts";
import type { Value } from "../../ir/graph.ts";
import { checkLimit, LIMITS } from "../../ir/limits.ts";
import { range, type Shape, sizeOf } from "../../ir/types.ts";
import type { Emitter } from "../../ops/emitter.ts";
import {
  type ComplexParts,
  type ComplexVector,
  chirpTables,
  primeFactors,
  swapped,
} from "../../ops/primitives/fourier/reference.ts";
import { LARGEST_RADIX, mirrorTable, stageTable } from "../../ops/primitives/fourier/stages.ts";
import { binsOf, weighMirrored } from "../../ops/primitives/fourier/transforms.ts";
import { moveAxis } from "../../ops/rules/batching.ts";
import type { Pattern } from "../pattern.ts";

// LowerFourier: a transform along the last axis becomes a few stages of Stockham's algorithm, one for each radix.
//
//   fft of length 96     ->     fft_stage {radix = 8}, fft_stage {radix = 4}, fft_stage {radix = 3}
//
// A stage is an ordinary loop nest in which one point stores a whole butterfly, so both targets vectorise it. A length
// with a large prime factor becomes Bluestein's convolution. A real signal of even length is transformed as a complex
// one of half that length. Roots of unity are constants, computed in float64 and rounded once.

type ComplexSignal = ComplexParts<Value>;

const lengthOf = (x: Value): number => x.type.shape.at(-1) as number;
const mapParts = ([re, im]: ComplexSignal, change: (part: Value) => Value): ComplexSignal => [change(re), change(im)];
const sliceLast = (b: Emitter, x: Value, first: number, count: number): Value =>
  b.narrow(x, x.type.shape.length - 1, first, count);

/** Pads `x` with zeros to `length`, with `first` of them in front. */
function padTo(b: Emitter, x: Value, first: number, length: number): Value {
  const none = x.type.shape.map(() => 0);
  return b.pad(x, { low: none.with(-1, first), high: none.with(-1, length - first - lengthOf(x)), interior: none });
}

function tableConstant(b: Emitter, [re, im]: ComplexVector, dtype: DType): Value {
  const both = new Float64Array(2 * re.length);
  both.set(re);
  both.set(im, re.length);
  return b.op("const", [], { dtype, shape: [2, re.length], data: copyOf(dtype, both) });
}

/** Returns the two parts of `[..., 2, n]`. */
function partsOf(b: Emitter, both: Value): ComplexSignal {
  const { shape } = both.type;
  const part = (i: number): Value => b.reshape(b.narrow(both, shape.length - 2, i, 1), shape.toSpliced(-2, 1));
  return [part(0), part(1)];
}

/**
 * Factors of 2 are grouped into radices of at most 8, since a larger butterfly spills registers. The first radix should
 * fill a vector.
 */
function radicesOf(length: number): number[] {
  const factors = primeFactors(length);
  const twos = factors.lastIndexOf(2) + 1;
  const stages = Math.ceil(twos / 3);
  const even = range(0, stages).map((stage) => 2 ** Math.ceil((twos - stage) / stages));
  const odd = factors.slice(twos).reverse();
  return twos === 1 ? [...odd, 2] : [...even, ...odd];
}

function byStages(b: Emitter, x: ComplexSignal): ComplexSignal {
  let signal = x;
  let done = 1;
  for (const radix of radicesOf(lengthOf(x[0]))) {
    const roots = tableConstant(b, stageTable(radix, done), x[0].type.dtype);
    signal = partsOf(b, b.op("fft_stage", [...signal, roots], { radix, done }));
    done *= radix;
  }
  return signal;
}

/** Bluestein's algorithm: a convolution, by two transforms of a length that has only small factors. */
function byBluestein(b: Emitter, x: ComplexSignal): ComplexSignal {
  const length = lengthOf(x[0]);
  const padded = Math.min(...[1, 3, 5, 7].map((odd) => odd * 2 ** Math.ceil(Math.log2((2 * length - 1) / odd))));
  const tables = chirpTables(length, padded);
  const { dtype } = x[0].type;
  const chirp = partsOf(b, tableConstant(b, tables.chirp, dtype));
  const filter = partsOf(b, tableConstant(b, tables.filter, dtype));
  const times = ([re, im]: ComplexSignal, [cos, sin]: ComplexSignal): ComplexSignal => [
    b.sub(b.mul(re, cos), b.mul(im, sin)),
    b.add(b.mul(re, sin), b.mul(im, cos)),
  ];
  const lengthened = mapParts(times(x, chirp), (part) => padTo(b, part, 0, padded));
  // Swapping the real and imaginary parts before and after a transform inverts it.
  const convolved = swapped(byStages(b, swapped(times(byStages(b, lengthened), filter))));
  const shortened = mapParts(convolved, (part) => sliceLast(b, part, 0, length));
  return times(shortened, chirp);
}

const transform = (b: Emitter, x: ComplexSignal): ComplexSignal =>
  primeFactors(lengthOf(x[0])).every((factor) => factor <= LARGEST_RADIX) ? byStages(b, x) : byBluestein(b, x);

const mirrored = (b: Emitter, x: ComplexSignal, half: number, inverse: boolean): ComplexSignal =>
  partsOf(b, b.op("fft_mirror", [...x, tableConstant(b, mirrorTable(half), x[0].type.dtype)], { inverse }));

/** The imaginary parts of a half spectrum, with exactly 0 in the first bin. */
const realAtZero = (b: Emitter, im: Value): Value => b.select(b.eq(b.iota([lengthOf(im)], 0), 0), 0, im);

function realTransform(b: Emitter, x: Value): ComplexSignal {
  const length = lengthOf(x);
  if (length % 2 === 1) {
    const [re, im] = mapParts(transform(b, [x, b.zeros(x.type)]), (part) => sliceLast(b, part, 0, binsOf(length)));
    return [re, realAtZero(b, im)];
  }
  const batch = x.type.shape.slice(0, -1);
  const pairs = moveAxis(b, b.reshape(x, [...batch, length / 2, 2]), batch.length + 1, batch.length);
  return mirrored(b, transform(b, partsOf(b, pairs)), length / 2, false);
}

function inverseRealTransform(b: Emitter, [re, im]: ComplexSignal, shape: Shape): Value {
  const length = shape.at(-1) as number;
  if (length % 2 === 1) {
    const [cosines, sines] = weighMirrored(b, [re, realAtZero(b, im)], length, 2).map((x) => padTo(b, x, 0, length));
    return transform(b, [sines, cosines])[1];
  }
  const halves = transform(b, mirrored(b, [re, im], length / 2, true));
  const columns = mapParts(halves, (part) => b.reshape(part, [...part.type.shape, 1]));
  return b.reshape(b.op("concatenate", columns, { axis: shape.length }), shape);
}

export const lowerFourier: Pattern = {
  name: "LowerFourier",
  kinds: ["fft", "rfft", "irfft"],
  rewrite(b, { kind, inputs: [re, im], results }) {
    if (sizeOf(re.type) === 0) return results.map(({ type }) => b.zeros(type));
    const length = lengthOf(kind === "irfft" ? results[0] : re);
    checkLimit(length, LIMITS.fourierLength, () => `${kind} has the length ${length}`, "", b.origin.location);
    if (kind === "irfft") return [inverseRealTransform(b, [re, im], results[0].type.shape)];
    return kind === "rfft" ? realTransform(b, re) : transform(b, [re, im]);
  },
};
