import { type Procedure, type ProcedureWriter, procedure } from "./procedure.ts";
import { choose, chooseMatrix, chooseVector, int, type Matrix, type Term, termOf, type Vector } from "./terms.ts";
import { limitsOf, rotate } from "./vectors.ts";

// The implicit QR iteration, in float64, on a matrix with the diagonal `d` and the superdiagonal `e`: symmetric
// tridiagonal, or bidiagonal. Its entries are of ordinary size or smaller. Rotations from each side are applied to the
// rows of `left` and `right`.

const { epsilon } = limitsOf("f64");

// An entry of `e` below this is dropped whatever its neighbours are, so its square never underflows.
const FLOOR = 2 ** -380;

// About three steps settle a value. The limit only makes sure of an end.
const STEPS_PER_VALUE = 100;

const real = (x: number): Term => termOf("f64", x);

interface GivensRotation {
  readonly cosine: Term;
  readonly sine: Term;
  readonly length: Term;
}

/** The rotation that takes `(x, y)` to `(length, 0)`. */
function rotationOf(p: ProcedureWriter, x: Term, y: Term): GivensRotation {
  const cosine = p.let(x);
  const sine = p.let(y);
  const hypotenuse = cosine.square().add(sine.square()).sqrt();
  const length = p.let(hypotenuse);
  const divisor = p.let(length);
  p.if(length.lt(2 ** -480), () => {
    for (const side of [cosine, sine]) p.set(side, side.mul(2 ** 600));
    p.set(length, hypotenuse.mul(2 ** -600));
    p.if(hypotenuse.eq(0), () => p.set(cosine, 1));
    p.set(divisor, hypotenuse);
  });
  for (const side of [cosine, sine]) p.set(side, side.div(divisor));
  return { cosine, sine, length };
}

function rotateRows(p: ProcedureWriter, rows: Matrix, width: Term, i: Term, { cosine, sine }: GivensRotation): void {
  p.if(width.gt(0), () => rotate(p, rows.row(i), rows.row(i.add(1)), width, cosine, sine));
}

type StepParameters = [
  d: Vector,
  e: Vector,
  last: Term,
  left: Matrix,
  leftWidth: Term,
  right: Matrix,
  rightWidth: Term,
];

/**
 * Either sets negligible entries of `e` to zero, or sweeps from the first row to the `last`. No entry of `e` is zero
 * yet.
 */
type QrStep = Procedure<StepParameters>;

/**
 * A sweep has Wilkinson's shift. The matrix is symmetric, so only one side's rows are rotated: `iterate` is given them
 * twice.
 */
export const tridiagonalStep = procedure<StepParameters>("tridiagonal_step", (p, d, e, last, vectors, width) => {
  const unreduced = p.let(int(1));
  p.for(0, last, (i) => {
    const neighbours = d.at(i).mul(d.at(i.add(1)));
    const bound = neighbours.abs().mul((epsilon / 2) ** 2);
    p.if(bound.add(FLOOR ** 2).ge(e.at(i).square()), () => {
      p.set(e.at(i), 0);
      p.set(unreduced, 0);
    });
  });
  p.if(unreduced, () => {
    const corner = e.at(last.sub(1));
    const gap = p.let(d.at(last.sub(1)).sub(d.at(last)).mul(0.5));
    const root = gap.square().add(corner.square()).sqrt().withSignOf(gap);
    const g = p.let(
      d
        .at(0)
        .sub(d.at(last))
        .add(corner.square().div(gap.add(root))),
    );
    const cosine = p.let(real(1));
    const sine = p.let(real(1));
    const moved = p.let(real(0));
    p.for(0, last, (i) => {
      const coupling = p.let(cosine.mul(e.at(i)));
      const rotation = rotationOf(p, g, sine.mul(e.at(i)));
      p.set(cosine, rotation.cosine);
      p.set(sine, rotation.sine);
      p.if(i.gt(0), () => p.set(e.at(i.sub(1)), rotation.length));
      const entry = p.let(d.at(i).sub(moved));
      const r = p.let(d.at(i.add(1)).sub(entry).mul(sine).add(cosine.mul(coupling).mul(2)));
      p.set(moved, sine.mul(r));
      p.set(d.at(i), entry.add(moved));
      p.set(g, cosine.mul(r).sub(coupling));
      rotateRows(p, vectors, width, i, rotation);
    });
    p.set(d.at(last), d.at(last).sub(moved));
    p.set(corner, g);
  });
});

/** The smaller singular value of the triangle `[f g; 0 h]`, where `g` is not zero. */
function smallerSingularValue(f: Term, g: Term, h: Term): Term {
  const side = (x: Term): Term => x.square().add(g.square()).sqrt();
  const larger = side(f.abs().add(h.abs())).add(side(f.abs().sub(h.abs())));
  return f.mul(h).abs().div(larger.mul(0.5));
}

type RotateBoth = (i: Term, fromLeft: GivensRotation, fromRight: GivensRotation) => void;

/** Demmel and Kahan's sweep. It never subtracts, so the smallest values keep all their digits. */
function sweepWithoutShift(p: ProcedureWriter, d: Vector, e: Vector, last: Term, rotateBoth: RotateBoth): void {
  const rightCosine = p.let(real(1));
  const leftCosine = p.let(real(1));
  const leftSine = p.let(real(0));
  p.for(0, last, (i) => {
    const right = rotationOf(p, d.at(i).mul(rightCosine), e.at(i));
    p.if(i.gt(0), () => p.set(e.at(i.sub(1)), leftSine.mul(right.length)));
    const left = rotationOf(p, leftCosine.mul(right.length), d.at(i.add(1)).mul(right.sine));
    p.set(d.at(i), left.length);
    p.set(rightCosine, right.cosine);
    p.set(leftCosine, left.cosine);
    p.set(leftSine, left.sine);
    rotateBoth(i, left, right);
  });
  const rest = p.let(d.at(last).mul(rightCosine));
  p.set(d.at(last), rest.mul(leftCosine));
  p.set(e.at(last.sub(1)), rest.mul(leftSine));
}

/** Golub and Kahan's sweep, which chases the entry `bulge` down the band. */
function sweepWithShift(
  p: ProcedureWriter,
  d: Vector,
  e: Vector,
  last: Term,
  shift: Term,
  rotateBoth: RotateBoth,
): void {
  const first = d.at(0);
  const kept = p.let(first.abs().sub(shift).mul(first.abs().add(shift).div(first)));
  const bulge = p.let(e.at(0));
  p.for(0, last, (i) => {
    const next = d.at(i.add(1));
    const right = rotationOf(p, kept, bulge);
    p.if(i.gt(0), () => p.set(e.at(i.sub(1)), right.length));
    const diagonal = right.cosine.mul(d.at(i)).add(right.sine.mul(e.at(i)));
    const above = p.let(right.cosine.mul(e.at(i)).sub(right.sine.mul(d.at(i))));
    const below = p.let(right.cosine.mul(next));
    const left = rotationOf(p, diagonal, right.sine.mul(next));
    p.set(d.at(i), left.length);
    p.set(kept, left.cosine.mul(above).add(left.sine.mul(below)));
    p.set(next, left.cosine.mul(below).sub(left.sine.mul(above)));
    p.if(i.add(1).lt(last), () => {
      const following = e.at(i.add(1));
      p.set(bulge, left.sine.mul(following));
      p.set(following, left.cosine.mul(following));
    });
    rotateBoth(i, left, right);
  });
  p.set(e.at(last.sub(1)), kept);
}

// Two close singular values are about their entry of `e` apart, and a shift is rounded by up to 3 epsilon. One that
// lands halfway between them only swaps them, sweep after sweep. So an entry is dropped before it is as small as twice
// that rounding.
const NEGLIGIBLE = 8 * epsilon;

/** An entry is negligible by Demmel and Kahan's test, which bounds the relative change of every singular value. */
export const bidiagonalStep = procedure<StepParameters>(
  "bidiagonal_step",
  (p, d, e, last, left, leftWidth, right, rightWidth) => {
    const unreduced = p.let(int(1));
    const dropIfBelow = (i: Term, size: Term): void =>
      p.if(size.mul(NEGLIGIBLE).add(FLOOR).ge(e.at(i).abs()), () => {
        p.set(e.at(i), 0);
        p.set(unreduced, 0);
      });
    // An estimate of the smallest singular value of the rows so far.
    const estimate = p.let(d.at(0).abs());
    const smallest = p.let(estimate);
    const largest = p.let(estimate);
    p.for(0, last, (i) => {
      dropIfBelow(i, estimate);
      const coupling = p.let(e.at(i).abs());
      const next = p.let(d.at(i.add(1)).abs());
      p.set(estimate, choose(coupling.eq(0), next, next.mul(estimate.div(estimate.add(coupling)))));
      p.set(smallest, smallest.min(estimate));
      p.set(largest, largest.max(next).max(coupling));
    });
    dropIfBelow(last.sub(1), d.at(last).abs());
    const rotateBoth: RotateBoth = (i, fromLeft, fromRight) => {
      rotateRows(p, left, leftWidth, i, fromLeft);
      rotateRows(p, right, rightWidth, i, fromRight);
    };
    p.if(unreduced, () => {
      const shift = p.let(smallerSingularValue(d.at(last.sub(1)), e.at(last.sub(1)), d.at(last)));
      // A shift rounds every value by a share of the largest. LAPACK allows that up to the same ratio.
      const isHarmless = smallest.mul(last.add(1)).mul(100).gt(largest);
      p.if(
        isHarmless,
        () => sweepWithShift(p, d, e, last, shift, rotateBoth),
        () => sweepWithoutShift(p, d, e, last, rotateBoth),
      );
    });
  },
);

/** The rows that take the rotations from one side. A width of 0 means that they are not wanted. */
export interface RotatedRows {
  readonly rows: Matrix;
  readonly width: Term;
}

/**
 * Takes steps on the last block that has no zero in `e`, until `d` is all that is left. Returns whether it got there. A
 * block whose larger end is its last is seen upside down, which exchanges the sides, so that a sweep runs from large to
 * small.
 */
export function iterate(
  p: ProcedureWriter,
  step: QrStep,
  d: Vector,
  e: Vector,
  n: Term,
  left: RotatedRows,
  right: RotatedRows,
): Term {
  const last = p.let(n.sub(1));
  const previousFirst = p.let(n);
  const upsideDown = p.let(int(0));
  const stepsLeft = p.let(n.mul(STEPS_PER_VALUE));
  p.while(last.gt(0).and(stepsLeft.gt(0)), () => {
    const first = p.let(last);
    p.while(first.gt(0).and(e.at(first.max(1).sub(1)).ne(0)), () => p.add(first, -1));
    const sideOf = (usual: RotatedRows, other: RotatedRows): [Matrix, Term] => [
      chooseMatrix(upsideDown, other.rows.upFrom(last), usual.rows.from(first, 0)),
      choose(upsideDown, other.width, usual.width),
    ];
    const stepOnBlock = (): void => {
      // What is left of a block keeps its direction.
      p.if(last.le(previousFirst), () => p.set(upsideDown, d.at(first).abs().lt(d.at(last).abs())));
      p.set(previousFirst, first);
      const diagonal = chooseVector(upsideDown, d.backFrom(last), d.from(first));
      const couplings = chooseVector(upsideDown, e.backFrom(last.sub(1)), e.from(first));
      step(p, diagonal, couplings, last.sub(first), ...sideOf(left, right), ...sideOf(right, left));
      p.add(stepsLeft, -1);
    };
    p.if(first.lt(last), stepOnBlock, () => p.add(last, -1));
  });
  return last.le(0);
}
