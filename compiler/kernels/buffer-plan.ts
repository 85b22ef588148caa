import { type Dim, estimateDim, maxDim, mulDims, provablyAtMost } from "../ir/dim.ts";
import type { Buffer } from "../loops/expr.ts";
import { denseOrder } from "./alignment.ts";
import { buffersOf, type Home, type Kernel, type Program, type TargetLimits } from "./kernel.ts";

/** The buffers of a kernel that does nothing but copy one to the other. */
function copiedBy({ stores, inner }: Kernel): { from: Buffer; to: Buffer } | undefined {
  const [{ buffer, index, value, condition, combine }] = stores;
  if (stores.length > 1 || inner.length > 0 || condition || combine || value.op !== "load") return undefined;
  const whole =
    value.buffer.size === buffer.size && value.buffer.dtype === buffer.dtype && denseOrder(index, buffer.size);
  return whole && value.index.key === index.key ? { from: value.buffer, to: buffer } : undefined;
}

/** The slots of temporaries. One that is free again goes to the next temporary that it suits. */
class Slots {
  readonly sizes: Dim[] = [];
  readonly #free = new Set<number>();

  take(bytes: Dim): number {
    const waste = (slot: number): number => Math.abs(estimateDim(this.sizes[slot]) - estimateDim(bytes));
    const nearest = (slots: number[]): number | undefined => slots.sort((a, b) => waste(a) - waste(b))[0];
    const free = [...this.#free];
    const slot =
      nearest(free.filter((candidate) => provablyAtMost(bytes, this.sizes[candidate]))) ??
      nearest(free.filter((candidate) => provablyAtMost(this.sizes[candidate], bytes))) ??
      this.sizes.length;
    this.sizes[slot] = maxDim(this.sizes[slot] ?? bytes, bytes);
    this.#free.delete(slot);
    return slot;
  }

  release(slot: number): void {
    this.#free.add(slot);
  }
}

/**
 * Gives every buffer that is not in `fixed` a slot, from liveness. A copy of a temporary that is not needed afterwards is
 * left out, and the two buffers become one: this is what makes an `at` update happen in place.
 */
export function planBuffers(
  all: readonly Kernel[],
  fixed: ReadonlyMap<Buffer, Home>,
  limits: TargetLimits,
): Omit<Program, "manifest"> {
  const touched = new Map(all.map((kernel) => [kernel, buffersOf(kernel)]));
  const lastUse = new Map<Buffer, Kernel>();
  for (const [kernel, buffers] of touched) for (const buffer of buffers) lastUse.set(buffer, kernel);

  const successor = new Map<Buffer, Buffer>();
  const kernels = all.filter((kernel) => {
    const copy = copiedBy(kernel);
    if (!copy || fixed.has(copy.from) || lastUse.get(copy.from) !== kernel) return true;
    successor.set(copy.from, copy.to);
    return false;
  });
  // Later copies first, so that each buffer is one step from the last of its chain.
  for (const [from, to] of [...successor].reverse()) successor.set(from, successor.get(to) ?? to);

  const homes = new Map(fixed);
  const slots = new Slots();
  for (const kernel of kernels) {
    const buffers = touched.get(kernel) as Buffer[];
    for (const buffer of buffers) {
      const owner = successor.get(buffer) ?? buffer;
      const home = homes.get(owner) ?? {
        kind: "slot",
        index: slots.take(mulDims(owner.size, limits.elementBytes(owner.dtype))),
      };
      homes.set(owner, home).set(buffer, home);
    }
    for (const buffer of buffers) {
      const home = homes.get(buffer);
      if (home?.kind === "slot" && lastUse.get(buffer) === kernel) slots.release(home.index);
    }
  }
  return { kernels, homes, slots: slots.sizes };
}
