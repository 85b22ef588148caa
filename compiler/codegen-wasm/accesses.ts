import { bytesPerElement } from "../../runtime/arrays.ts";
import { mulDims } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { type Buffer, type Expr, type LoadExpr, scalarTypeOf } from "../loops/expr.ts";
import { type Index, strideOf } from "../loops/index-math.ts";
import type { Store } from "../loops/routine.ts";
import type { Code } from "./binaryen/builder.ts";
import type { EmittedValue, Emitter } from "./emitter.ts";
import { type Get, LANES, lanesPerVector } from "./instructions.ts";
import { type Address, loadLanes, loadScalar, loadVector, storeLanes, storeScalar, storeVector } from "./memory.ts";

// How the lanes of a value lie in memory decides how it is loaded and stored. Where a guard fails, a load reads from
// address 0 instead, which needs no branch.

/** Where the lanes of an access are. */
interface Places {
  /** What the addresses are worked out from. */
  readonly needs: readonly EmittedValue[];
  /** Set when the lanes of each vector are neighbours. */
  readonly contiguous: boolean;
  at(lane: number): Address;
}

function placesOf(e: Emitter, buffer: Buffer, index: Index): Places {
  const { w } = e;
  const stride = e.lanes ? strideOf(index, e.lanes.variable) : 0;
  if (stride === undefined) {
    const all = e.vector(e.address(buffer, index, "all"));
    const at = (lane: number): Address => [
      w.op("i32x4.extract_lane", all.get(Math.floor(lane / LANES)), lane % LANES),
      0,
    ];
    return { needs: [all], contiguous: false, at };
  }
  const first = e.value(e.address(buffer, index, "first"));
  const step = mulDims(stride, bytesPerElement(buffer.dtype));
  if (typeof step === "number" && step >= 0) {
    return { needs: [first], contiguous: stride === 1, at: (lane) => [first.get(0), lane * step] };
  }
  const distances = range(0, e.parts * LANES).map((lane) => e.value(e.size(mulDims(step, lane))));
  return {
    needs: [first],
    contiguous: false,
    at: (lane) => [w.op("i32.add", first.get(0), distances[lane].get(0)), 0],
  };
}

/** `at`, or address 0 unless `condition` holds. The offset is added first: an address before a buffer may be negative. */
const guarded = (e: Emitter, [address, offset]: Address, condition: Code): Address => [
  e.w.select(condition, offset === 0 ? address : e.w.op("i32.add", address, e.w.i32(offset)), e.w.i32(0)),
  0,
];

function load(
  e: Emitter,
  { dtype }: Buffer,
  places: Places,
  vector: boolean,
  guard?: EmittedValue,
): (part: number) => Code {
  const { w } = e;
  const at = (lane: number, condition: Get): Address =>
    guard ? guarded(e, places.at(lane), condition()) : places.at(lane);
  const mask = guard as EmittedValue;
  if (!vector)
    return () =>
      loadScalar(
        w,
        dtype,
        at(0, () => mask.get(0)),
      );
  const width = lanesPerVector(scalarTypeOf(dtype));
  const maskOf = (lane: number): Code => mask.get(Math.floor(lane / LANES));
  if (places.contiguous) {
    // If any lane is in bounds, the others are within the margin of the memory.
    const some = (lane: number): EmittedValue =>
      e.hold("bool", false, [mask], () => w.op("v128.any_true", maskOf(lane)));
    return (i) =>
      loadVector(
        w,
        dtype,
        at(i * width, () => (mask.vector ? some(i * width) : mask).get(0)),
      );
  }
  const laneAt = (lane: number): Address =>
    at(lane, () => (mask.vector ? w.op("i32x4.extract_lane", maskOf(lane), lane % LANES) : mask.get(0)));
  return (i) => loadLanes(w, dtype, (lane) => laneAt(i * width + lane));
}

export function emitLoad(e: Emitter, expr: LoadExpr): EmittedValue {
  const [guard] = expr.operands.map((operand) => e.value(operand));
  const places = placesOf(e, expr.buffer, expr.index);
  const vector = e.varies(expr);
  return e.hold(
    expr.type,
    vector,
    guard ? [...places.needs, guard] : places.needs,
    load(e, expr.buffer, places, vector, guard),
  );
}

/** One element into all lanes, in a single instruction, if `expr` is such a load. */
export function emitSplatLoad(e: Emitter, expr: LoadExpr): { address: EmittedValue; code: Get } | undefined {
  const bits = 8 * bytesPerElement(expr.buffer.dtype);
  if (e.varies(expr) || expr.operands.length > 0 || bits < 32) return undefined;
  const address = e.value(e.address(expr.buffer, expr.index, "first"));
  return { address, code: () => e.w.access(`v128.load${bits}_splat`, address.get(0), 0) };
}

function write(e: Emitter, buffer: Buffer, places: Places, value: Expr): void {
  const { w } = e;
  if (!e.lanes) {
    e.push(storeScalar(w, buffer.dtype, places.at(0), e.scalar(value)));
    return;
  }
  const held = e.vector(value);
  const vectors = range(0, e.vectorsOf(value.type));
  const width = lanesPerVector(value.type);
  // V8's revectorizer joins two neighbouring stores, and the arithmetic behind them, only if the higher comes first.
  for (const i of places.contiguous ? vectors.reverse() : vectors) {
    const get = (): Code => held.get(i);
    if (places.contiguous) e.push(storeVector(w, buffer.dtype, places.at(i * width), get));
    else e.push(...storeLanes(w, buffer.dtype, (lane) => places.at(i * width + lane), get));
  }
}

/** A store with a condition or a `combine` must have one condition for all lanes, and a place of its own for each. */
export function emitStore(e: Emitter, { buffer, index, value, condition, combine }: Omit<Store, "inner">): void {
  const places = placesOf(e, buffer, index);
  const update = (): void => {
    if (!combine) return write(e, buffer, places, value);
    const vector = e.lanes !== undefined;
    const type = scalarTypeOf(buffer.dtype);
    const old = e.hold(type, vector, [], load(e, buffer, places, vector));
    const joined = e.k.binary(combine, e.bind(e.k.given("old", type), vector, old.get), value);
    write(e, buffer, places, e.k.wrap(joined, buffer.dtype));
  };
  if (!condition && !combine) return update();
  if (e.lanes) e.vector(value);
  else e.value(value);
  const body = e.nested(update, true);
  e.push(condition ? e.w.if(e.scalar(condition), body) : e.w.block(body));
}
