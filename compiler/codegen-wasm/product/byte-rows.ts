import { ceilDivDims } from "../../ir/dim.ts";
import { DTYPES } from "../../ir/dtype.ts";
import type { ExprBuilder } from "../../loops/builder.ts";
import { type Expr, type LoadExpr, reachable } from "../../loops/expr.ts";
import { strideOf, ZERO } from "../../loops/index-math.ts";
import { type Loop, tripCount, tripIndex } from "../../loops/loops.ts";
import { emitStore } from "../accesses.ts";
import type { Code } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { VECTOR_BYTES } from "../instructions.ts";
import { emitCount, emitLoop, emitLoops } from "../loops.ts";
import { bodyCost, stepsFor } from "../nest/schedule.ts";
import { withoutBitcast } from "./narrow-factor.ts";

// The activations of a quantized network are bytes minus one zero point. They are packed as unsigned bytes, with the
// zero point as padding, and the tiles subtract it.

/** A factor that is `codes` minus a zero point, or 0 where the guard of `codes` fails. */
export interface ByteFactor {
  readonly value: Expr;
  readonly codes: LoadExpr;
  /** What is added to a code to make it unsigned. */
  readonly bias: number;
  /** The zero point plus `bias`, which is in 0…255. */
  readonly zero: Expr;
}

/** `value`, which `k` built, as a `ByteFactor`, if it is one. */
export function byteFactorOf(k: ExprBuilder, value: Expr): ByteFactor | undefined {
  const [condition, inside, outside] = value.operands;
  const padded = value.op === "select" && outside.op === "constant" && outside.value === 0;
  const centred = padded ? inside : value;
  const [codes, given] = (centred.op === "sub" ? centred.operands : [centred, k.constant("i32", 0)]).map(
    withoutBitcast,
  );
  if (value.type !== "i32" || codes.op !== "load") return undefined;
  if (codes.operands[0] !== (padded ? condition : undefined)) return undefined;
  const { dtype } = codes.buffer;
  if (dtype !== "int8" && dtype !== "uint8") return undefined;
  const { lowest, highest } = DTYPES[dtype];
  const bias = 0 - lowest;
  if (given.op === "constant" && given.value >= lowest && given.value <= highest)
    return { value, codes, bias, zero: k.constant("i32", given.value + bias) };
  if (given.op !== "load" || given.buffer.dtype !== dtype || given.buffer.size !== 1) return undefined;
  // It is loaded again, without the guard.
  return { value, codes, bias, zero: k.add(k.bitcast(k.load(given.buffer, ZERO), "i32"), bias) };
}

/** Whether the codes are contiguous along `loop`, and are either all padding or have none. */
export const isRun = ({ codes }: ByteFactor, { variable }: Loop): boolean =>
  strideOf(codes.index, variable) === 1 && !codes.operands[0]?.variables.has(variable);

/** Copies the current run in whole vectors. That may write past its end, where the next run overwrites it. */
function copyRun(e: WasmEmitter, { codes, bias, zero }: ByteFactor, run: Loop, target: Expr): void {
  const { w, k } = e;
  const eachVector = (bytesAt: (offset: Expr) => Code): Code[] =>
    e.nested(() =>
      emitCount(e, e.size(ceilDivDims(run.extent, VECTOR_BYTES)), (vector) => {
        const offset = k.mul(vector, VECTOR_BYTES);
        e.push(w.access("v128.store", e.scalar(k.add(target, offset)), 0, bytesAt(offset)));
      }),
    );
  const source = e.address(codes.buffer, codes.index, "first");
  const copy = eachVector((offset) => {
    const bytes = w.access("v128.load", e.scalar(k.add(source, offset)), 0);
    return bias ? w.op("v128.xor", bytes, e.vector(inEachByte(k, k.constant("i32", bias))).get(0)) : bytes;
  });
  const [guard] = codes.operands;
  if (!guard) return e.push(...copy);
  const fill = eachVector(() => e.vector(inEachByte(k, zero)).get(0));
  e.push(w.if(e.scalar(guard), copy, fill));
}

export const inEachByte = (k: ExprBuilder, byte: Expr): Expr => k.mul(byte, 0x01010101);

/** Packs the current row at `row`, followed by a vector of the zero point. */
export function packByteRow(e: WasmEmitter, factor: ByteFactor, depth: readonly Loop[], row: Expr): void {
  const { w, k } = e;
  const last = depth[depth.length - 1];
  const buffer = e.bufferAt("uint8", row);
  const store = { buffer, index: tripIndex(depth), value: k.add(factor.value, factor.zero) };
  emitLoops(e, depth.slice(0, -1), () => {
    if (isRun(factor, last)) {
      const copy = (): void => copyRun(e, factor, last, e.address(buffer, store.index, "first"));
      return e.withCounter(last.variable, k.constant("i32", 0), 0, copy);
    }
    const steps = stepsFor(last, bodyCost(reachable([store.value]), [store], last.variable, true));
    emitLoop(e, last, steps, () => emitStore(e, store));
  });
  const end = k.add(row, e.size(tripCount(depth)));
  e.push(w.access("v128.store", e.scalar(end), 0, e.vector(inEachByte(k, factor.zero)).get(0)));
}
