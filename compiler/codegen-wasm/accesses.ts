import { bytesPerElement } from "../../runtime/arrays.ts";
import { mulDims } from "../ir/dim.ts";
import { range } from "../ir/types.ts";
import { type Buffer, type Expr, type LoadExpr, scalarTypeOf } from "../loops/expr.ts";
import { type Index, strideOf } from "../loops/index-math.ts";
import type { Store } from "../loops/routine.ts";
import type { Code } from "./binaryen/builder.ts";
import type { EmittedValue, WasmEmitter } from "./emitter.ts";
import { type Get, LANES, lanesPerVector } from "./instructions.ts";
import {
  type Address,
  canDeinterleave,
  loadInterleaved,
  loadLanes,
  loadScalar,
  loadVector,
  storeLanes,
  storeScalar,
  storeVector,
} from "./memory.ts";

// Emits the loads and stores of a kernel. The stride between the lanes of an access decides which instructions it
// takes. A load whose guard fails reads from address 0 instead, so it needs no branch.

/** The address of each lane of a load or store. */
interface LaneAddresses {
  /** The values that the addresses are computed from. */
  readonly dependencies: readonly EmittedValue[];
  /** Whether the lanes are adjacent in memory. */
  readonly contiguous: boolean;
  /** The bytes from each lane to the next, if that is a constant. */
  readonly step?: number;
  at(lane: number): Address;
}

function laneAddressesOf(e: WasmEmitter, buffer: Buffer, index: Index): LaneAddresses {
  const { w } = e;
  const stride = e.lanes ? strideOf(index, e.lanes.variable) : 0;
  if (stride === undefined) {
    const all = e.vector(e.address(buffer, index, "all"));
    const at = (lane: number): Address => [
      w.op("i32x4.extract_lane", all.get(Math.floor(lane / LANES)), lane % LANES),
      0,
    ];
    return { dependencies: [all], contiguous: false, at };
  }
  const first = e.value(e.address(buffer, index, "first"));
  const step = mulDims(stride, bytesPerElement(buffer.dtype));
  if (typeof step === "number" && step >= 0) {
    return { dependencies: [first], contiguous: stride === 1, step, at: (lane) => [first.get(0), lane * step] };
  }
  const distances = range(0, e.parts * LANES).map((lane) => e.value(e.size(mulDims(step, lane))));
  return {
    dependencies: [first],
    contiguous: false,
    at: (lane) => [w.op("i32.add", first.get(0), distances[lane].get(0)), 0],
  };
}

/**
 * `at`, or address 0 unless `condition` holds. The offset is added first: an address before a buffer may be negative.
 */
const guarded = (e: WasmEmitter, [address, offset]: Address, condition: Code): Address => [
  e.w.select(condition, offset === 0 ? address : e.w.op("i32.add", address, e.w.i32(offset)), e.w.i32(0)),
  0,
];

/** Returns a function that makes the load of each vector of a value, or of its one scalar. */
function load(
  e: WasmEmitter,
  { dtype }: Buffer,
  addresses: LaneAddresses,
  vector: boolean,
  guard?: EmittedValue,
): (part: number) => Code {
  const { w } = e;
  /** The address of `lane`. A guard that varies along the lanes is reduced to one condition by `test`. */
  const addressOf = (lane: number, test: (mask: Get) => Code): Address => {
    const address = addresses.at(lane);
    if (!guard) return address;
    return guarded(e, address, guard.vector ? test(() => guard.get(Math.floor(lane / LANES))) : guard.get(0));
  };
  const ofLane = (lane: number): Address => addressOf(lane, (mask) => w.op("i32x4.extract_lane", mask(), lane % LANES));
  if (!vector) return () => loadScalar(w, dtype, ofLane(0));

  const width = lanesPerVector(scalarTypeOf(dtype));
  if (addresses.contiguous) {
    // If any lane is in bounds, the others are within the margin of the memory, so the vector is safe to load.
    const anyLane = (mask: Get): Code =>
      e.materialize("bool", false, [guard as EmittedValue], () => w.op("v128.any_true", mask())).get(0);
    return (i) => loadVector(w, dtype, addressOf(i * width, anyLane));
  }
  const { step } = addresses;
  if (!guard && step !== undefined && canDeinterleave(dtype, step))
    return (i) => loadInterleaved(w, dtype, step, () => addresses.at(i * width));
  return (i) => loadLanes(w, dtype, (lane) => ofLane(i * width + lane));
}

export function emitLoad(e: WasmEmitter, expr: LoadExpr): EmittedValue {
  const [guard] = expr.operands.map((operand) => e.value(operand));
  const addresses = laneAddressesOf(e, expr.buffer, expr.index);
  const vector = e.varies(expr);
  return e.materialize(
    expr.type,
    vector,
    guard ? [...addresses.dependencies, guard] : addresses.dependencies,
    load(e, expr.buffer, addresses, vector, guard),
  );
}

/** Loads one element into all lanes with a single instruction. Returns nothing if `expr` cannot be loaded that way. */
export function emitSplatLoad(e: WasmEmitter, expr: LoadExpr): { address: EmittedValue; code: Get } | undefined {
  const bits = 8 * bytesPerElement(expr.buffer.dtype);
  if (e.varies(expr) || expr.operands.length > 0 || bits < 32) return undefined;
  const address = e.value(e.address(expr.buffer, expr.index, "first"));
  return { address, code: () => e.w.access(`v128.load${bits}_splat`, address.get(0), 0) };
}

function write(e: WasmEmitter, buffer: Buffer, addresses: LaneAddresses, value: Expr): void {
  const { w } = e;
  if (!e.lanes) {
    e.push(storeScalar(w, buffer.dtype, addresses.at(0), e.scalar(value)));
    return;
  }
  const emitted = e.vector(value);
  const vectors = range(0, e.vectorsOf(value.type));
  const width = lanesPerVector(value.type);
  // V8's revectorizer joins two adjacent stores, and the arithmetic behind them, only if the higher address is stored
  // first.
  for (const i of addresses.contiguous ? vectors.reverse() : vectors) {
    const get = (): Code => emitted.get(i);
    if (addresses.contiguous) e.push(storeVector(w, buffer.dtype, addresses.at(i * width), get));
    else e.push(...storeLanes(w, buffer.dtype, (lane) => addresses.at(i * width + lane), get));
  }
}

/**
 * In a vectorized loop, a `condition` must be the same in all lanes, and a store with a `combine` must not have two
 * lanes with the same address.
 */
export function emitStore(e: WasmEmitter, { buffer, index, value, condition, combine }: Omit<Store, "inner">): void {
  const addresses = laneAddressesOf(e, buffer, index);
  const update = (): void => {
    if (!combine) return write(e, buffer, addresses, value);
    const vector = e.lanes !== undefined;
    const type = scalarTypeOf(buffer.dtype);
    const old = e.materialize(type, vector, [], load(e, buffer, addresses, vector));
    const joined = e.k.binary(combine, e.bind(e.k.given("old", type), vector, old.get), value);
    write(e, buffer, addresses, e.k.wrap(joined, buffer.dtype));
  };
  if (!condition && !combine) return update();
  if (e.lanes) e.vector(value);
  else e.value(value);
  const body = e.nested(update, true);
  e.push(condition ? e.w.if(e.scalar(condition), body) : e.w.block(body));
}

export function emitStores(e: WasmEmitter, stores: readonly Store[]): void {
  for (const store of stores) emitStore(e, store);
}
