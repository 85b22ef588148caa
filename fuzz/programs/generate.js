import {
  allOperations,
  bindsSizes,
  checkSizeScopes,
  DTYPE_NAMES,
  elementCount,
  isDataSize,
  namedDim,
  PRIMITIVES,
  Spec,
  specialize,
  substituteDim,
  symbolsOf,
  TracefuseError,
} from "./compiler.js";
import { randomData } from "./data.js";
import { Dice } from "./dice.js";
import { freeSlots, programOf, runStep, traceQuickly } from "./program.js";
import { randomTheme } from "./themes.js";

const DEEPEST = 2;

/** Thrown by a step that does not apply to the values at hand. */
class Unsuitable extends Error {}

const sameShape = (a, b) => a.length === b.length && a.every((size, i) => size === b[i]);
const broadcasts = (a, b) => a.every((size, i) => [size, 1].includes(b.at(i - a.length) ?? 1) || size === 1);

/** The body that is being written, with the dice and the helpers that a step draws its operands from. */
class Scope {
  constructor(world, slots, depth, most) {
    Object.assign(this, world.dice, { world, slots, depth, most, steps: [] });
  }

  require(condition) {
    if (!condition) throw new Unsuitable();
  }

  axis(slot) {
    this.require(slot.ndim > 0);
    return this.below(slot.ndim);
  }

  fixedSize = () => (this.chance(0.025) ? 0 : this.pick(this.world.sizes));
  size = () =>
    this.world.names.size > 0 && this.chance(0.3)
      ? namedDim(this.pick([...this.world.names.keys()]))
      : this.fixedSize();
  dtype = () => this.pick(this.world.dtypes);
  sizesOf = (shape) =>
    shape.map((size) => substituteDim(size, (name) => (isDataSize(name) ? 1 : this.world.names.get(name))));
  slot = (dtype, shape) => ({ dtype, shape, sizes: this.sizesOf(shape), ndim: shape.length });

  /** A new input or constant. */
  fresh(dtype, shape, { draw, constant = this.chance(0.35) } = {}) {
    const slot = this.slot(dtype, shape);
    this.require(elementCount(slot.sizes) <= 4 * this.most);
    const symbolic = shape.filter((size) => typeof size !== "number");
    this.require(symbolic.every((size) => size === namedDim(symbolsOf(size)[0])));
    // A constant of one value is what the patterns for 0, 1 and their kin look for.
    const uniform = constant && !draw && this.chance(0.2) && this.pick(dtype === "bool" ? [0, 1] : [0, 1, -1, 2]);
    const data = randomData(this, dtype, slot.sizes, uniform === false ? (draw ?? this.world.draw) : () => uniform);
    if (constant && this.chance(0.1)) data.data.fill(data.data[0] ?? (dtype === "int64" ? 0n : 0));
    return { ...slot, data, constant: constant && symbolic.length === 0 };
  }

  /** A value of this type, old or new. */
  operand(dtype, shape) {
    const known = this.slots.filter((slot) => slot.dtype === dtype && sameShape(slot.shape, shape));
    return known.length > 0 && this.chance(0.6) ? this.pick(known) : this.fresh(dtype, shape);
  }

  /** A value that broadcasts with `slot`, usually of its dtype. */
  mate(slot, dtype = this.chance(0.85) ? slot.dtype : this.dtype()) {
    const known = this.slots.filter((other) => other.dtype === dtype && broadcasts(slot.shape, other.shape));
    if (known.length > 0 && this.flip()) return this.pick(known);
    const kept = slot.shape.map((size) => (this.chance(0.25) || String(size).length > 4 ? 1 : size));
    return this.fresh(dtype, kept.slice(this.flip() ? 0 : this.below(slot.ndim + 1)));
  }

  /** Indices into an axis of `size`, some negative and some out of range. */
  positions(shape, size) {
    const dtype = this.pick(["int32", "int32", "int32", "int64", "int8", "uint8", "uint32"]);
    return this.fresh(dtype, shape, { draw: this.chance(0.9) ? () => this.between(-size - 2, size + 1) : undefined });
  }

  /** A nested body of these parameters, which will run `times` times. It may read the values around it. */
  body(parameters, times = 1) {
    this.require(this.depth < DEEPEST);
    const most = Math.ceil(this.most / Math.max(times, 1));
    const around = this.slots.filter(({ sizes }) => elementCount(sizes) <= most);
    const inner = new Scope(this.world, [...around, ...parameters], this.depth + 1, most);
    inner.addSteps(this.between(1, 3));
    const made = inner.slots.slice(around.length);
    return { parameters, steps: inner.steps, results: [inner.slots.at(-1), this.pick(made)] };
  }

  /** The slots of what `step` gives. It is traced alone, so that one that is refused leaves nothing behind. */
  probe(step) {
    const free = freeSlots({ steps: [step] });
    const alone = (...tensors) => runStep(step, new Map(free.map((slot, i) => [slot, tensors[i]])), false);
    const graph = traceQuickly(
      alone,
      free.map(({ dtype, shape }) => new Spec(dtype, shape)),
    );
    if (graph.conditions.length > 0) specialize(graph, this.world.names);
    this.require(this.world.dataSizes || !bindsSizes(graph));
    checkSizeScopes(graph);
    const operations = allOperations(graph);
    const types = operations.flatMap((op) => op.results.map(({ type }) => type));
    this.require(types.every(({ shape }) => elementCount(this.sizesOf(shape)) <= 12 * this.most));
    this.require(this.world.float64 || types.every(({ dtype }) => dtype !== "float64"));
    const results = graph.results.map(({ type }) => this.slot(type.dtype, type.shape));
    this.require(results.every(({ sizes }) => elementCount(sizes) <= this.most && sizes.length <= 6));
    return { ...step, results, effect: operations.some(({ kind }) => PRIMITIVES.get(kind).effect) };
  }

  addSteps(count) {
    for (let tries = 4 * count; tries > 0 && this.steps.length < count; tries--) {
      const [name, plan] = this.pick(this.world.steps);
      const slot = this.slots.at(-1 - this.pick([0, 0, 0, 0, this.below(this.slots.length)]));
      try {
        const step = { ...this.probe(plan(this, slot)), name };
        this.steps.push(step);
        this.slots.push(...step.results);
      } catch (error) {
        // The library may refuse a step, but only with a coded error.
        if (!(error instanceof Unsuitable || error instanceof TracefuseError)) throw error;
      }
    }
  }

  firstInput() {
    const shape = Array.from({ length: this.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]) }, this.size);
    const fits = elementCount(this.sizesOf(shape)) <= this.most;
    return fits ? this.fresh(this.world.dtypes[0], shape, { constant: false }) : this.firstInput();
  }
}

/** The program of a seed. A `theme` may also set `names`, `dtypes`, and how elements are drawn, which are otherwise random. */
export function generate(seed, { float64 = true, dataSizes = true, theme = randomTheme } = {}) {
  const dice = new Dice(seed);
  const { most, length, start, ...chosen } = theme(dice);
  const { sizes } = chosen;
  const named = ["n", "m"].slice(0, dice.pick([0, 0, 0, 1, 2]));
  const names = new Map(named.map((name) => [name, dice.chance(0.12) ? 0 : dice.pick(sizes)]));
  const usable = DTYPE_NAMES.filter((dtype) => float64 || dtype !== "float64");
  const dtypes = [
    dice.flip() ? "float32" : dice.pick(usable),
    "float32",
    "int32",
    dice.pick(usable),
    dice.pick(usable),
  ];
  const scope = new Scope({ dice, names, dtypes, float64, dataSizes, ...chosen }, [], 0, most);
  scope.slots.push(start ? start(scope) : scope.firstInput());
  scope.addSteps(dice.between(2, length));
  const others = scope.slots.filter((_, i) => dice.chance(i === 0 ? 0.03 : 0.25));
  const last = scope.steps.at(-1)?.results ?? scope.slots;
  return { ...programOf(scope.steps, [...last, ...others]), names: scope.world.names };
}
