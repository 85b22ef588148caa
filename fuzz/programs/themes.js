import { STEPS } from "./steps/index.js";

// A theme says what a program is drawn from: `sizes`, kinds of `steps`, the `most` elements of a value, its greatest
// `length`, and optionally its `start`. Drawn from everything, programs would seldom nest, or earn a tiled schedule.

// Sizes sit on both sides of a vector, a register tile, a ranking sort and a block of a sum.
const SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9];
const LARGE = [1, 2, 3, 4, 6, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 129, 300, 1030];

export const named = (names) => names.split(" ").map((name) => STEPS.find(([kind]) => kind === name));
const TRANSFORMATIONS = named("grad grad jvp vmap vmap jacobian wrap");
const LOOPS = named("scan cond whileLoop foriLoop updateRows");
const UPDATES = named("dynamicUpdateSlice dynamicUpdateSlice scatter updateSlice concatenate");
const LAYERS = named(
  "convolve convolve layer layer layer matmul quantizedMatmul pool arithmetic unary pad transpose slice",
);

const few = (dice, steps, least, most) => Array.from({ length: dice.between(least, most) }, () => dice.pick(steps));

function image(s) {
  const sides = [s.size(), s.pick([8, 12, 13, 17])];
  const shape = [
    s.pick([1, 1, 2]),
    ...(s.sizesOf(sides)[0] > 16 ? sides.with(0, 11) : sides),
    s.pick([3, 8, 22, 32, 32, 40]),
  ];
  return s.fresh(s.chance(0.85) ? "float32" : s.dtype(), shape, { constant: false });
}

/** Each with its share of a hundred programs. */
const THEMES = [
  [30, () => ({ steps: STEPS })],
  // Few kinds of step repeat, which is what patterns and the rules of fusion wait for.
  [30, (dice) => ({ steps: few(dice, STEPS, 3, 9) })],
  [
    18,
    (dice) => ({
      steps: [...few(dice, TRANSFORMATIONS, 1, 2), ...few(dice, LOOPS, 0, 1), ...few(dice, STEPS, 2, 4)],
      length: 3,
    }),
  ],
  [
    8,
    (dice) => ({
      steps: [...few(dice, LOOPS, 1, 2), ...few(dice, UPDATES, 1, 2), ...few(dice, STEPS, 2, 3)],
      length: 3,
    }),
  ],
  [12, (dice) => ({ steps: dice.flip() ? STEPS : few(dice, STEPS, 3, 9), sizes: LARGE, most: 6000, length: 4 })],
  [2, () => ({ steps: LAYERS, sizes: [1, 5, 9, 12, 14, 16, 33], most: 12_000, length: 3, start: image })],
].flatMap(([share, theme]) => new Array(share).fill(theme));

export const randomTheme = (dice) => ({ sizes: SMALL, most: 250, length: 8, ...dice.pick(THEMES)(dice) });
