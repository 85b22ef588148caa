import { range } from "../../ir/types.ts";
import type { Reduction } from "../../kernels/kernel.ts";
import { DTYPE_OF, identityOf, isFloatType, isWideType, type Reducer, type ScalarType } from "../../loops/expr.ts";
import type { Loop } from "../../loops/loops.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { EmittedValue, WasmEmitter } from "../emitter.ts";
import {
  constantVectorCode,
  type Get,
  LANES,
  laneCode,
  laneShape,
  narrowCode,
  scalarCode,
  scalarValueType,
  vectorCode,
  vectorsPerPart,
  widenCode,
} from "../instructions.ts";
import { emitBlocks, emitLoop, emitLoops, type LoopRange } from "../loops.ts";

// A float32 accumulator takes about this many terms before it is added to a float64 total. So the error of a sum does
// not grow with its length.
export const BLOCK_TERMS = 128;

/** The running value of a reduction: one scalar, or several vectors. */
export class Accumulator {
  readonly #e: WasmEmitter;
  readonly #reducer: Reducer;
  readonly #type: ScalarType;
  readonly #vector: boolean;
  readonly #locals: Local[];
  /** For a float `min` or `max` in vectors, which lanes have met a NaN: the fast instructions would lose it. */
  readonly #nans: Local[];

  /** `parts` is 0 for a scalar. */
  constructor(e: WasmEmitter, { reducer, body }: Reduction, parts: number) {
    this.#e = e;
    this.#reducer = reducer;
    this.#type = body.type;
    this.#vector = parts > 0;
    const vectors = parts * vectorsPerPart(body.type);
    this.#locals = range(0, Math.max(vectors, 1)).map(() => e.local(parts > 0 ? "v128" : scalarValueType(body.type)));
    const tracksNaN = isFloatType(body.type) && (reducer === "min" || reducer === "max");
    this.#nans = range(0, tracksNaN ? vectors : 0).map(() => e.local("v128"));
  }

  /** The positions of its vectors, or 0 alone for a scalar. */
  get parts(): number[] {
    return range(0, this.#locals.length);
  }

  reset(): void {
    const e = this.#e;
    const read = (value: number, type: ScalarType): EmittedValue =>
      e[this.#vector ? "vector" : "value"](e.k.constant(type, value));
    const identity = read(identityOf(this.#reducer, DTYPE_OF[this.#type]), this.#type);
    e.push(...this.#locals.map((local) => e.w.set(local, identity.get(0))));
    for (const local of this.#nans) e.push(e.w.set(local, read(0, "i32").get(0)));
  }

  combine(a: Get, b: Get, vector = this.#vector): Code {
    const typedOp = { op: this.#reducer, from: this.#type, to: this.#type };
    return (vector ? vectorCode : scalarCode)(this.#e.w, typedOp, [a, b]);
  }

  add(part: number, value: Get): void {
    const { w } = this.#e;
    const local = this.#locals[part];
    const nans = this.#nans[part];
    const total = nans
      ? w.op(`${laneShape(this.#type)}.p${this.#reducer}`, value(), w.get(local))
      : this.combine(() => w.get(local), value);
    if (nans)
      this.#e.push(w.set(nans, w.op("v128.or", w.get(nans), w.op(`${laneShape(this.#type)}.ne`, value(), value()))));
    this.#e.push(w.set(local, total));
  }

  get(part: number): Code {
    const { w } = this.#e;
    const total = w.get(this.#locals[part]);
    if (!this.#nans[part]) return total;
    return w.op("v128.bitselect", constantVectorCode(w, this.#type, Number.NaN), total, w.get(this.#nans[part]));
  }

  /** Combines the vector `part` into the first. */
  #addPart(part: number): void {
    const { w } = this.#e;
    const join = (locals: readonly Local[], combine: (a: Get, b: Get) => Code): void => {
      const get = (i: number) => (): Code => w.get(locals[i]);
      this.#e.push(w.set(locals[0], combine(get(0), get(part))));
    };
    if (this.#nans.length === 0) {
      join(this.#locals, (a, b) => this.combine(a, b));
    } else {
      join(this.#locals, (a, b) => w.op(`${laneShape(this.#type)}.p${this.#reducer}`, a(), b()));
      join(this.#nans, (a, b) => w.op("v128.or", a(), b()));
    }
  }

  /** Combines all lanes into the scalar `target`. */
  drainInto(target: Accumulator): void {
    const e = this.#e;
    const { w } = e;
    const folded = e.local("v128");
    const all = (): Code => w.get(folded);
    for (const part of this.parts.slice(1)) this.#addPart(part);
    e.push(w.set(folded, this.get(0)));
    for (const distance of isWideType(this.#type) ? [8] : [8, 4]) {
      const bytes = range(0, 16).map((byte) => byte ^ distance);
      const swapped = (): Code => w.op("i8x16.shuffle", all(), all(), bytes);
      e.push(w.set(folded, this.combine(all, swapped)));
    }
    target.add(0, () => laneCode(w, this.#type, all(), 0));
  }
}

/** The 64-bit totals behind the float accumulators of a long sum. */
function wideTotals(e: WasmEmitter, accumulator: Accumulator, vector: boolean) {
  const { w } = e;
  const totals = accumulator.parts.map(() => (vector ? [e.local("v128"), e.local("v128")] : [e.local("f64")]));
  e.push(...totals.flat().map((total) => w.set(total, vector ? w.v128(new Int32Array(LANES)) : w.op("f64.const", 0))));
  const widened = (part: number, half: number): Code => {
    const value = (): Code => accumulator.get(part);
    return vector ? widenCode(w, { op: "convert", from: "f32", to: "f64" }, value, half) : w.op("f64.promote", value());
  };
  return {
    add(): void {
      for (const [part, halves] of totals.entries()) {
        e.push(
          ...halves.map((total, half) =>
            w.set(total, w.op(vector ? "f64x2.add" : "f64.add", w.get(total), widened(part, half))),
          ),
        );
      }
    },
    get(part: number): Code {
      const halves = totals[part].map((total) => () => w.get(total));
      return vector
        ? narrowCode(w, { op: "convert", from: "f64", to: "f32" }, halves)
        : w.op("f32.demote", halves[0]());
    },
  };
}

/** Which of `loops` must run in blocks, and how long those are, for an accumulator to stay within `BLOCK_TERMS`. */
function blocking(loops: readonly Loop[], step: number): { level: number; length: number } | undefined {
  let termsLeft = BLOCK_TERMS;
  for (let level = loops.length - 1; level >= 0; level--) {
    const { extent } = loops[level];
    const width = level === loops.length - 1 ? step : 1;
    if (typeof extent !== "number" || extent > termsLeft * width) return { level, length: termsLeft * width };
    termsLeft = Math.floor(termsLeft / Math.max(Math.ceil(extent / width), 1));
  }
  return undefined;
}

/**
 * Computes `reductions`, which have the same reducer and type, in one sweep over `loops`, and binds their results.
 * The last loop takes `steps`. If an outer loop is vectorized instead, each lane has its own result. `alongside`
 * emits any other code for each iteration.
 */
export function emitReductions(
  e: WasmEmitter,
  reductions: readonly Reduction[],
  loops: readonly Loop[],
  steps: readonly number[],
  alongside: () => void,
): void {
  const { reducer, body } = reductions[0];
  const perLane = e.lanes !== undefined;
  const totals = reductions.map((reduction) => new Accumulator(e, reduction, perLane ? e.parts : 0));
  const partials = steps[0] > 1 ? reductions.map((reduction) => new Accumulator(e, reduction, steps[0] / LANES)) : [];

  const visit = (): void => {
    for (const [i, target] of (e.lanes && partials.length > 0 ? partials : totals).entries()) {
      const value = e.lanes ? e.vector(reductions[i].body) : e.value(reductions[i].body);
      for (const part of range(0, e.lanes ? e.vectorsOf(body.type) : 1)) target.add(part, () => value.get(part));
    }
    alongside();
  };
  const descend = (level: number, subrange?: LoopRange): void => {
    if (level === loops.length) visit();
    else emitLoop(e, loops[level], level === loops.length - 1 ? steps : [1], () => descend(level + 1), subrange);
  };
  const accumulate = (level: number, subrange?: LoopRange): void => {
    for (const accumulator of [...totals, ...partials]) accumulator.reset();
    descend(level, subrange);
    for (const [i, partial] of partials.entries()) partial.drainInto(totals[i]);
  };

  const blocks = reducer === "add" && body.type === "f32" ? blocking(loops, steps[0]) : undefined;
  let sources: readonly { get(part: number): Code }[] = totals;
  if (blocks) {
    const { level, length } = blocks;
    const wides = totals.map((total) => wideTotals(e, total, perLane));
    emitLoops(e, loops.slice(0, level), () =>
      emitBlocks(e, loops[level].extent, length, (subrange) => {
        accumulate(level, subrange);
        for (const wide of wides) wide.add();
      }),
    );
    sources = wides;
  } else {
    accumulate(0);
  }
  for (const [i, { result }] of reductions.entries()) {
    const locals = totals[i].parts.map(() => e.local(perLane ? "v128" : scalarValueType(body.type)));
    e.push(...locals.map((local, part) => e.w.set(local, sources[i].get(part))));
    e.bind(result, perLane, (part) => e.w.get(locals[part]));
  }
}
