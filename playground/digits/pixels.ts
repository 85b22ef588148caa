// MNIST's digits were scaled to fit 20 × 20 pixels, and then moved to put their centre of mass in the middle of 28 × 28.
// This is done to the strokes and not to a bitmap, so that a drawing of any size gets the pen width of those digits.

export type Point = readonly [x: number, y: number];
export type Stroke = readonly Point[];

export const SIDE = 28;
const BOX = 20;
/** The middle of the pixel in row 14 and column 14. */
const CENTRE = 14.5;
/** In pixels. It gives about as much ink as MNIST's digits have. */
const PEN = 2.4;

const moved = (strokes: readonly Stroke[], move: (point: Point) => Point): Stroke[] =>
  strokes.map((stroke) => stroke.map(move));

function extent(strokes: readonly Stroke[], axis: 0 | 1): [min: number, max: number] {
  const values = strokes.flat().map((point) => point[axis]);
  values.sort((a, b) => a - b);
  return [values[0], values[values.length - 1]];
}

/** `strokes` in the middle of the image, with the longer side of their ink as long as the box. */
function fitToBox(strokes: readonly Stroke[]): Stroke[] {
  const [left, right] = extent(strokes, 0);
  const [top, bottom] = extent(strokes, 1);
  const scale = (BOX - PEN) / (Math.max(right - left, bottom - top) || 1);
  return moved(strokes, ([x, y]) => [
    SIDE / 2 + (x - (left + right) / 2) * scale,
    SIDE / 2 + (y - (top + bottom) / 2) * scale,
  ]);
}

function distanceToSegment([x, y]: Point, [x0, y0]: Point, [x1, y1]: Point): number {
  const dx = x1 - x0;
  const dy = y1 - y0;
  const along = Math.min(Math.max(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy || 1), 0), 1);
  return Math.hypot(x - x0 - along * dx, y - y0 - along * dy);
}

/** The rows, or columns, that ink between `a` and `b` can pixelRange. */
const pixelRange = (a: number, b: number): [first: number, last: number] => [
  Math.max(Math.floor(Math.min(a, b) - PEN / 2 - 0.5), 0),
  Math.min(Math.floor(Math.max(a, b) + PEN / 2 + 0.5), SIDE - 1),
];

/** How much of each pixel the pen covers. */
function rasterize(strokes: readonly Stroke[]): Float32Array {
  const pixels = new Float32Array(SIDE * SIDE);
  for (const stroke of strokes) {
    for (const [i, to] of stroke.entries()) {
      const from = stroke[Math.max(i - 1, 0)];
      const [left, right] = pixelRange(from[0], to[0]);
      const [top, bottom] = pixelRange(from[1], to[1]);
      for (let y = top; y <= bottom; y++) {
        for (let x = left; x <= right; x++) {
          const covered = Math.min(PEN / 2 + 0.5 - distanceToSegment([x + 0.5, y + 0.5], from, to), 1);
          pixels[y * SIDE + x] = Math.max(pixels[y * SIDE + x], covered);
        }
      }
    }
  }
  return pixels;
}

function centreOfMass(pixels: Float32Array): Point {
  const moment = (arm: (i: number) => number): number => pixels.reduce((sum, ink, i) => sum + ink * arm(i), 0);
  const mass = moment(() => 1);
  return [moment((i) => i % SIDE) / mass + 0.5, moment((i) => Math.floor(i / SIDE)) / mass + 0.5];
}

/** A drawing in any units as the classifier's input: 28 rows of 28 values, from 0 for paper to 1 for ink. */
export function toPixels(strokes: readonly Stroke[]): Float32Array {
  if (strokes.length === 0) return rasterize([]);
  const boxed = fitToBox(strokes);
  const [centreX, centreY] = centreOfMass(rasterize(boxed));
  return rasterize(moved(boxed, ([x, y]) => [x + CENTRE - centreX, y + CENTRE - centreY]));
}
