import type { Dim } from "../ir/dim.ts";
import { addTo } from "../ir/maps.ts";
import type { Code, Local } from "./binaryen/builder.ts";
import type { WasmEmitter } from "./emitter.ts";

/**
 * Places the slots of the buffer plan one after another from `base`. Returns a function from a slot's number to its
 * address; the number after the last gives their end. Slots of the same symbolic size are adjacent and share a local,
 * because thousands of live locals would slow an engine's compiler.
 */
export function placeSlots(e: WasmEmitter, base: Local, sizes: readonly Dim[]): (slot: number) => Code {
  const { w } = e;
  const after = (start: Local, bytes: Code | undefined): Code =>
    bytes ? w.op("i32.add", w.get(start), bytes) : w.get(start);
  const addresses: (() => Code)[] = [];
  const symbolic = new Map<Dim, number[]>();
  let fixed = 0;
  for (const [slot, bytes] of sizes.entries()) {
    const offset = fixed;
    if (typeof bytes === "number") fixed += bytes;
    else addTo(symbolic, bytes, slot);
    addresses.push(() => after(base, offset === 0 ? undefined : w.i32(offset)));
  }
  let end = (): Code => after(base, w.i32(fixed));
  for (const [bytes, slots] of symbolic) {
    const start = e.local("i32");
    const size = e.value(e.bytes(bytes));
    e.push(w.set(start, end()));
    const at = (i: number) => (): Code => {
      if (i === 0) return w.get(start);
      return after(start, i === 1 ? size.get(0) : w.op("i32.mul", size.get(0), w.i32(i)));
    };
    for (const [i, slot] of slots.entries()) addresses[slot] = at(i);
    end = at(slots.length);
  }
  return (slot) => (addresses[slot] ?? end)();
}
