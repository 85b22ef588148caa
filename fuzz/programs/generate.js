// The generator of random programs. `program.js` describes what it makes, and `steps/` holds the kinds of step.

import { Rng } from "../random.js";
import { randomData } from "./data.js";
import { freeSlots, programOf, runStep, traceWithoutLocations } from "./program.js";
import { randomTheme } from "./themes.js";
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
} from "./tracefuse.js";

const MAX_DEPTH = 2;

/** Thrown by a step that does not apply to the values at hand. */
class NotApplicable extends Error {}

const sameShape = (a, b) => a.length === b.length && a.every((size, i) => size === b[i]);
const broadcasts = (a, b) => a.every((size, i) => [size, 1].includes(b.at(i - a.length) ?? 1) || size === 1);

/** Builds one body, step by step. It has the methods of `Rng`, and those with which a step chooses its operands. */
class BodyBuilder {
  constructor(settings, slots, depth, maxElements) {
    Object.assign(this, settings.rng, { settings, slots, depth, maxElements, steps: [] });
  }

  require(condition) {
    if (!condition) throw new NotApplicable();
  }

  axis(slot) {
    this.require(slot.ndim > 0);
    return this.below(slot.ndim);
  }

  fixedSize = () => (this.chance(0.025) ? 0 : this.pick(this.settings.sizes));
  size = () =>
    this.settings.names.size > 0 && this.chance(0.3)
      ? namedDim(this.pick([...this.settings.names.keys()]))
      : this.fixedSize();
  dtype = () => this.pick(this.settings.dtypes);
  /** `shape` with each symbolic size replaced by its value in the run. */
  sizesOf = (shape) =>
    shape.map((size) => substituteDim(size, (name) => (isDataSize(name) ? 1 : this.settings.names.get(name))));
  slot = (dtype, shape) => ({ dtype, shape, sizes: this.sizesOf(shape), ndim: shape.length });

  /** A new input or constant. `draw` generates its elements. */
  newInput(dtype, shape, { draw, constant = this.chance(0.35) } = {}) {
    const slot = this.slot(dtype, shape);
    this.require(elementCount(slot.sizes) <= 4 * this.maxElements);
    const symbolic = shape.filter((size) => typeof size !== "number");
    this.require(symbolic.every((size) => size === namedDim(symbolsOf(size)[0])));
    // Patterns such as x * 1 and x + 0 match only a constant whose elements are all equal.
    const uniform = constant && !draw && this.chance(0.2) && this.pick(dtype === "bool" ? [0, 1] : [0, 1, -1, 2]);
    const data = randomData(this, dtype, slot.sizes, uniform === false ? (draw ?? this.settings.draw) : () => uniform);
    if (constant && this.chance(0.1)) data.data.fill(data.data[0] ?? (dtype === "int64" ? 0n : 0));
    return { ...slot, data, constant: constant && symbolic.length === 0 };
  }

  /** A value of this type: the result of an earlier step, or a new input. */
  operand(dtype, shape) {
    const known = this.slots.filter((slot) => slot.dtype === dtype && sameShape(slot.shape, shape));
    return known.length > 0 && this.chance(0.6) ? this.pick(known) : this.newInput(dtype, shape);
  }

  /** A value that broadcasts with `slot`, usually of its dtype. */
  broadcastOperand(slot, dtype = this.chance(0.85) ? slot.dtype : this.dtype()) {
    const known = this.slots.filter((other) => other.dtype === dtype && broadcasts(slot.shape, other.shape));
    if (known.length > 0 && this.flip()) return this.pick(known);
    const kept = slot.shape.map((size) => (this.chance(0.25) || String(size).length > 4 ? 1 : size));
    return this.newInput(dtype, kept.slice(this.flip() ? 0 : this.below(slot.ndim + 1)));
  }

  /** Indices into an axis of `size`, some negative and some out of range. */
  positions(shape, size) {
    const dtype = this.pick(["int32", "int32", "int32", "int64", "int8", "uint8", "uint32"]);
    return this.newInput(dtype, shape, {
      draw: this.chance(0.9) ? () => this.between(-size - 2, size + 1) : undefined,
    });
  }

  /** A nested body of these parameters, which will run `times` times. It may read the values around it. */
  body(parameters, times = 1) {
    this.require(this.depth < MAX_DEPTH);
    const maxElements = Math.ceil(this.maxElements / Math.max(times, 1));
    const around = this.slots.filter(({ sizes }) => elementCount(sizes) <= maxElements);
    const inner = new BodyBuilder(this.settings, [...around, ...parameters], this.depth + 1, maxElements);
    inner.addSteps(this.between(1, 3));
    const made = inner.slots.slice(around.length);
    return { parameters, steps: inner.steps, results: [inner.slots.at(-1), this.pick(made)] };
  }

  /** Returns `step` with the slots of its results. It is traced on its own, so a rejected step leaves no ops behind. */
  traceStep(step) {
    const free = freeSlots({ steps: [step] });
    const alone = (...tensors) => runStep(step, new Map(free.map((slot, i) => [slot, tensors[i]])), false);
    const graph = traceWithoutLocations(
      alone,
      free.map(({ dtype, shape }) => new Spec(dtype, shape)),
    );
    if (graph.conditions.length > 0) specialize(graph, this.settings.names);
    this.require(this.settings.dataSizes || !bindsSizes(graph));
    checkSizeScopes(graph);
    const operations = allOperations(graph);
    const types = operations.flatMap((op) => op.results.map(({ type }) => type));
    this.require(types.every(({ shape }) => elementCount(this.sizesOf(shape)) <= 12 * this.maxElements));
    this.require(this.settings.float64 || types.every(({ dtype }) => dtype !== "float64"));
    const shapes = [...free, ...types].map(({ shape }) => this.sizesOf(shape));
    this.require(this.settings.emptyTensors || shapes.every((sizes) => !sizes.includes(0)));
    const results = graph.results.map(({ type }) => this.slot(type.dtype, type.shape));
    this.require(results.every(({ sizes }) => elementCount(sizes) <= this.maxElements && sizes.length <= 6));
    return { ...step, results, effect: operations.some(({ kind }) => PRIMITIVES.get(kind).effect) };
  }

  addSteps(count) {
    for (let tries = 4 * count; tries > 0 && this.steps.length < count; tries--) {
      const [name, plan] = this.pick(this.settings.steps);
      const slot = this.slots.at(-1 - this.pick([0, 0, 0, 0, this.below(this.slots.length)]));
      try {
        const step = { ...this.traceStep(plan(this, slot)), name };
        this.steps.push(step);
        this.slots.push(...step.results);
      } catch (error) {
        // The library may refuse a step, but only with a coded error.
        if (!(error instanceof NotApplicable || error instanceof TracefuseError)) throw error;
      }
    }
  }

  firstInput() {
    const shape = Array.from({ length: this.pick([0, 1, 1, 2, 2, 2, 2, 3, 3, 3, 4, 4, 5]) }, this.size);
    const count = elementCount(this.sizesOf(shape));
    const fits = count <= this.maxElements && (this.settings.emptyTensors || count > 0);
    return fits ? this.newInput(this.settings.dtypes[0], shape, { constant: false }) : this.firstInput();
  }
}

/** Returns the program of `seed`. `float64` and `dataSizes` (sizes that depend on data) say what the target supports. */
export function generate(seed, { float64 = true, dataSizes = true, theme = randomTheme } = {}) {
  const rng = new Rng(seed);
  const { maxElements, maxSteps, start, ...chosen } = theme(rng);
  const { sizes, emptyTensors = true } = chosen;
  const symbols = ["n", "m"].slice(0, rng.pick([0, 0, 0, 1, 2]));
  const names = new Map(symbols.map((name) => [name, emptyTensors && rng.chance(0.12) ? 0 : rng.pick(sizes)]));
  const usable = DTYPE_NAMES.filter((dtype) => float64 || dtype !== "float64");
  const dtypes = [rng.flip() ? "float32" : rng.pick(usable), "float32", "int32", rng.pick(usable), rng.pick(usable)];
  const builder = new BodyBuilder(
    { rng, names, dtypes, float64, dataSizes, emptyTensors, ...chosen },
    [],
    0,
    maxElements,
  );
  builder.slots.push(start ? start(builder) : builder.firstInput());
  builder.addSteps(rng.between(2, maxSteps));
  const others = builder.slots.filter((_, i) => rng.chance(i === 0 ? 0.03 : 0.25));
  const last = builder.steps.at(-1)?.results ?? builder.slots;
  return { ...programOf(builder.steps, [...last, ...others]), names: builder.settings.names };
}
