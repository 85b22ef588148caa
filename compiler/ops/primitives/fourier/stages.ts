import type { TensorData, TypedArray } from "../../../../runtime/arrays.ts";
import { attribute } from "../../../ir/attributes.ts";
import { fail } from "../../../ir/location.ts";
import { range, sameType, type TensorType } from "../../../ir/types.ts";
import type { ExprBuilder } from "../../../loops/builder.ts";
import { addIndex, constantIndex, type Index, scaleIndex, shiftIndex, ZERO } from "../../../loops/index-math.ts";
import type { LoopPoint, Placement } from "../../lowering.ts";
import { NO_TRANSFORMS, primitive, type StaticType } from "../../primitive.ts";
import { shapeMismatch } from "../../rules/operands.ts";
import { allocate } from "../../rules/strided.ts";
import { butterfly, type Complex, times } from "./butterfly.ts";
import { forEachLine, lineType } from "./lines.ts";
import {
  type ComplexParts,
  type ComplexVector,
  joinTransforms,
  rootOfUnity,
  rootsOfUnity,
  tabulate,
} from "./reference.ts";

// The ops that `LowerFourier` turns a transform into. Each is one pass over memory. It takes the real parts, the
// imaginary parts and a table of roots of unity, and returns both parts of each line in one tensor, `[..., 2, n]`.

// The code of a butterfly grows with the square of a prime radix.
export const LARGEST_RADIX = 13;

function checkTable(op: string, table: TensorType, { dtype }: TensorType, length: number): void {
  if (!sameType(table, { dtype, shape: [2, length] })) {
    shapeMismatch(op, `a table of [2, ${length}] in ${dtype}`, [table.shape]);
  }
}

function mapLines(
  [re, im]: readonly TensorData[],
  output: StaticType,
  change: (line: ComplexVector) => ComplexVector,
): TypedArray {
  const result = allocate(output);
  forEachLine([re, im], (line, row) => {
    for (const [i, part] of change(line).entries()) result.set(part, (2 * row + i) * part.length);
  });
  return result;
}

/**
 * Accessors for the line that `point` is in. The last `innerAxes` entries of its index are the `position` within that
 * line.
 */
function lineAt({ index, read }: LoopPoint, innerAxes: number) {
  const row = index.slice(0, index.length - innerAxes);
  return {
    position: index.slice(row.length),
    load: (at: Index): Complex => [read(0, [...row, at]), read(1, [...row, at])],
    root: (at: Index): Complex => [read(2, [ZERO, at]), read(2, [constantIndex(1), at])],
    store: (at: Index, parts: Complex): Placement[] =>
      parts.map((value, part) => ({ target: [...row, constantIndex(part), at], value })),
  };
}

export const stageTable = (radix: number, done: number): ComplexVector =>
  tabulate((radix - 1) * done, (i) => rootOfUnity((Math.floor(i / done) + 1) * (i % done), radix * done));

/**
 * One stage of Stockham's algorithm: combines each `radix` transforms of length `done` into one. Neighbouring bins are
 * adjacent in the operands, the table and the result, so the loop vectorizes, and no bit-reversal pass is needed.
 */
export const fftStage = primitive({
  ...NO_TRANSFORMS,
  name: "fft_stage",
  lowered: true,
  arity: 3,
  attributes: { radix: attribute.positive, done: attribute.positive },
  infer([re, im, table], { radix, done }, sizes) {
    const { dtype, batch, length } = lineType("fft_stage", [re, im], sizes);
    if (radix > LARGEST_RADIX || length % (radix * done) !== 0) {
      fail("invalid-argument", `fft_stage cannot join ${radix} transforms of ${done} in a line of ${length}.`);
    }
    checkTable("fft_stage", table, re, (radix - 1) * done);
    return { dtype, shape: [...batch, 2, length] };
  },
  evaluate(inputs, { radix, done }, output) {
    const roots = rootsOfUnity(output.shape.at(-1) as number);
    return mapLines(inputs, output, (line) => joinTransforms(line, radix, done, roots));
  },
  lower: ({ inputs: [{ shape }], attributes: { radix, done } }) => {
    const termStride = (shape.at(-1) as number) / radix;
    const at = (k: ExprBuilder, point: LoopPoint): Placement[] => {
      const { position, load, root, store } = lineAt(point, 2);
      const [group, bin] = position;
      const terms = range(0, radix).map((term) => {
        const value = load(addIndex(scaleIndex(group, done, term * termStride), bin));
        return term === 0 || done === 1 ? value : times(k, value, root(shiftIndex(bin, (term - 1) * done)));
      });
      return butterfly(k, terms).flatMap((value, i) =>
        store(addIndex(scaleIndex(group, radix * done, i * done), bin), value),
      );
    };
    return { kind: "writes", writes: [{ shape: [...shape.slice(0, -1), termStride / done, done], at }] };
  },
});

export const mirrorTable = (half: number): ComplexVector => tabulate(half, (bin) => rootOfUnity(bin, 2 * half));

/**
 * A real FFT packs its input into half as many complex values and transforms those. This op recovers the half spectrum
 * from that result, by combining each bin with its mirror image. With `inverse`, it turns a half spectrum into the
 * complex values whose transform is the packed real output.
 */
export const fftMirror = primitive({
  ...NO_TRANSFORMS,
  name: "fft_mirror",
  lowered: true,
  arity: 3,
  attributes: { inverse: attribute.flag },
  infer([re, im, table], { inverse }, sizes) {
    const { dtype, batch, length } = lineType("fft_mirror", [re, im], sizes);
    const half = inverse ? length - 1 : length;
    if (half === 0) shapeMismatch("fft_mirror", "two bins or more", [re.shape]);
    checkTable("fft_mirror", table, re, half);
    return { dtype, shape: [...batch, 2, inverse ? half : half + 1] };
  },
  evaluate(inputs, { inverse }, output) {
    const length = output.shape.at(-1) as number;
    const half = inverse ? length : length - 1;
    const scale = inverse ? 1 : 0.5;
    return mapLines(inputs, output, ([re, im]) =>
      tabulate(length, (bin): ComplexParts<number> => {
        if (inverse && bin === 0) return [re[0] + re[half], re[0] - re[half]];
        const [p, q] = inverse ? [half - bin, bin] : [bin % half, (half - bin) % half];
        const [cos, sin] = rootOfUnity(bin, 2 * half);
        const oddRe = im[p] + im[q];
        const oddIm = re[q] - re[p];
        return [
          scale * (re[p] + re[q] + oddRe * cos - oddIm * sin),
          scale * (im[p] - im[q] + oddRe * sin + oddIm * cos),
        ];
      }),
    );
  },
  lower: ({ inputs: [{ shape }, , table], attributes: { inverse } }) => {
    const batch = shape.slice(0, -1);
    const half = table.shape[1] as number;
    const firstAndLastBins = (k: ExprBuilder, point: LoopPoint): Placement[] => {
      const { load, store } = lineAt(point, 0);
      const first = load(ZERO);
      const last = constantIndex(half);
      const other = inverse ? load(last)[0] : first[1];
      const sum = k.add(first[0], other);
      const difference = k.sub(first[0], other);
      const zero = k.constant(other.type, 0);
      return inverse
        ? store(ZERO, [sum, difference])
        : [...store(ZERO, [sum, zero]), ...store(last, [difference, zero])];
    };
    const innerBins = (k: ExprBuilder, point: LoopPoint): Placement[] => {
      const { position, load, root, store } = lineAt(point, 1);
      const bin = shiftIndex(position[0], 1);
      const mirror = scaleIndex(position[0], -1, half - 1);
      const [p, q] = (inverse ? [mirror, bin] : [bin, mirror]).map(load);
      const odd = times(k, [k.add(p[1], q[1]), k.sub(q[0], p[0])], root(bin));
      const re = k.add(k.add(p[0], q[0]), odd[0]);
      const im = k.add(k.sub(p[1], q[1]), odd[1]);
      return store(bin, inverse ? [re, im] : [k.mul(re, 0.5), k.mul(im, 0.5)]);
    };
    const writes = [
      { shape: batch, at: firstAndLastBins },
      { shape: [...batch, half - 1], at: innerBins },
    ];
    return { kind: "writes", writes };
  },
});
