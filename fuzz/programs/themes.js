import { WELL_BEHAVED } from "./steps/elementwise.js";
import { STEPS } from "./steps/index.js";

// A theme narrows what a program is drawn from. If every program were drawn from all the kinds of step, few would
// nest, repeat an op, or be large enough for a tiled schedule. A theme is a function from an `Rng` to these settings:
//
//   steps, maxSteps      the kinds of step, and the length of the longest program
//   sizes, maxElements   the sizes of axes, and the size of the largest value
//   start                optional: makes the first input
//   dtypes, names, draw  optional: the dtypes, the values of the symbolic sizes, and the generator of elements
//   emptyTensors         optional: false rules out a size of 0

// The sizes lie on both sides of the compiler's thresholds: for a vector, a register tile, a sort and a blocked sum.
const SMALL = [1, 1, 2, 2, 3, 3, 4, 5, 7, 8, 9];
const LARGE = [1, 2, 3, 4, 6, 8, 12, 15, 16, 17, 24, 31, 32, 33, 48, 64, 65, 100, 129, 300, 1030];

export const stepsNamed = (names) => names.split(" ").map((name) => STEPS.find(([kind]) => kind === name));
const TRANSFORMATIONS = stepsNamed("grad grad jvp vmap vmap jacobian wrap");
const LOOPS = stepsNamed("scan cond whileLoop foriLoop updateRows");
const UPDATES = stepsNamed("dynamicUpdateSlice dynamicUpdateSlice scatter updateSlice concatenate");
const LAYERS = stepsNamed(
  "convolve convolve layer layer layer matmul quantizedMatmul pool arithmetic unary pad transpose slice",
);

const few = (rng, steps, least, maxElements) =>
  Array.from({ length: rng.between(least, maxElements) }, () => rng.pick(steps));

function image(s) {
  const sides = [s.size(), s.pick([8, 12, 13, 17])];
  const shape = [
    s.pick([1, 1, 2]),
    ...(s.sizesOf(sides)[0] > 16 ? sides.with(0, 11) : sides),
    s.pick([3, 8, 22, 32, 32, 40]),
  ];
  return s.newInput(s.chance(0.85) ? "float32" : s.dtype(), shape, { constant: false });
}

/** Each theme follows the percentage of programs that use it. */
const THEMES = [
  [30, () => ({ steps: STEPS })],
  // With few kinds of step, the same ops meet often, which is what triggers rewrite patterns and fusion.
  [30, (rng) => ({ steps: few(rng, STEPS, 3, 9) })],
  [
    18,
    (rng) => ({
      steps: [...few(rng, TRANSFORMATIONS, 1, 2), ...few(rng, LOOPS, 0, 1), ...few(rng, STEPS, 2, 4)],
      maxSteps: 3,
    }),
  ],
  [
    8,
    (rng) => ({
      steps: [...few(rng, LOOPS, 1, 2), ...few(rng, UPDATES, 1, 2), ...few(rng, STEPS, 2, 3)],
      maxSteps: 3,
    }),
  ],
  [12, (rng) => ({ steps: rng.flip() ? STEPS : few(rng, STEPS, 3, 9), sizes: LARGE, maxElements: 6000, maxSteps: 4 })],
  [2, () => ({ steps: LAYERS, sizes: [1, 5, 9, 12, 14, 16, 33], maxElements: 12_000, maxSteps: 3, start: image })],
].flatMap(([share, theme]) => new Array(share).fill(theme));

export const randomTheme = (rng) => ({ sizes: SMALL, maxElements: 250, maxSteps: 8, ...rng.pick(THEMES)(rng) });

const FINITE_STEPS = [
  ...Object.entries(WELL_BEHAVED),
  ...new Array(4).fill(["ring", WELL_BEHAVED.ring]),
  ...stepsNamed("convert convert compare select reduce extremePosition normalize sort pool matmul matmul convolve"),
  ...stepsNamed("transpose reshape broadcast reverse slice pad concatenate gather scatter"),
  ...stepsNamed("dynamicSlice dynamicUpdateSlice cond scan foriLoop whileLoop wrap grad"),
];

/**
 * Long programs on small whole numbers, with no empty tensor and no op that has a pole. Their results are finite and
 * mostly exact, so they can also be run on other engines, and differentiated as a whole. `without` names steps to omit.
 */
export const finiteTheme =
  ({ without = [], ...overrides } = {}) =>
  () => ({
    steps: FINITE_STEPS.filter(([name]) => !without.includes(name)),
    maxSteps: 14,
    sizes: [1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33],
    maxElements: 6000,
    draw: (rng) => rng.between(-3, 3),
    emptyTensors: false,
    ...overrides,
  });
