import { addTo } from "../../ir/maps.ts";
import type { Buffer } from "../../loops/expr.ts";
import { extentOf } from "../../loops/loops.ts";
import type { TargetLimits } from "../../target.ts";
import { copiedBy } from "../buffers/liveness.ts";
import { type BundleKernel, buffersOf, buffersWritten, type Kernel, type Prologue } from "../kernel.ts";
import { rowsRead, rowsWritten } from "./prologue.ts";

// Horizontal fusion, for targets where a kernel launch costs more than a small kernel. A kernel moves up to join an
// earlier one that it does not depend on. A map joins maps, and a product joins products of the same input:
//
//   norm, q, rotate q, k, write k, v, write v   ->   [norm: q, k, v], [rotate q, write k, write v]
//
// Before the colon stands the bundle's prologue (see `prologue.ts`).

// Moving a kernel up keeps its results in memory for longer, so it may cross only this many launches.
const MAX_LAUNCHES_CROSSED = 12;

/** Kernels that will be launched together. */
interface Launch {
  readonly parts: readonly Kernel[];
  /** The kernel that fills the `rows` that all of the parts read. */
  readonly prologue?: Pick<Prologue, "kernel" | "rows">;
}

const kernelsIn = ({ parts, prologue }: Launch): readonly Kernel[] => (prologue ? [prologue.kernel, ...parts] : parts);

/** The buffer plan may drop a copy, and let later kernels update its source in place. So a copy counts as changing that too. */
const buffersChanged = (kernel: Kernel): readonly Buffer[] =>
  copiedBy(kernel) ? buffersOf(kernel) : buffersWritten(kernel);

const changesBufferOf = (a: Kernel, b: Kernel): boolean =>
  buffersChanged(a).some((buffer) => buffersOf(b).includes(buffer));

const conflicts = (a: Kernel, b: Kernel): boolean => changesBufferOf(a, b) || changesBufferOf(b, a);

const isElementwise = (kernel: Kernel): boolean =>
  (kernel.kind === "map" || kernel.kind === "scatter") && !copiedBy(kernel);

/** Whether both are products of the same depth that read one buffer, as the projections of one input do. */
const areSiblings = (a: Kernel, b: Kernel): boolean =>
  a.kind === "product" &&
  b.kind === "product" &&
  extentOf(a.inner) === extentOf(b.inner) &&
  buffersOf(a).some((buffer) => buffersOf(b).includes(buffer));

class Bundler {
  readonly #launches: Launch[] = [];
  readonly #users = new Map<Buffer, Kernel[]>();
  readonly #results: ReadonlySet<Buffer>;
  readonly #limits: TargetLimits;

  constructor(kernels: readonly Kernel[], results: ReadonlySet<Buffer>, limits: TargetLimits) {
    this.#results = results;
    this.#limits = limits;
    for (const kernel of kernels) for (const buffer of buffersOf(kernel)) addTo(this.#users, buffer, kernel);
    for (const kernel of kernels) this.#add(kernel);
  }

  get kernels(): Kernel[] {
    return this.#launches.map((launch) => (kernelsIn(launch).length === 1 ? launch.parts[0] : this.#bundle(launch)));
  }

  /** Whether anything outside `launch` reads the rows that its prologue computes. */
  #storesRows(launch: Launch): boolean {
    const rows = launch.prologue?.rows;
    if (!rows) return false;
    return this.#results.has(rows) || (this.#users.get(rows) ?? []).some((user) => !kernelsIn(launch).includes(user));
  }

  #fits(launch: Launch): boolean {
    const buffers = new Set(kernelsIn(launch).flatMap(buffersOf));
    if (launch.prologue && !this.#storesRows(launch)) buffers.delete(launch.prologue.rows);
    return buffers.size <= this.#limits.buffers;
  }

  /** Returns `launch` with `kernel` added, if they can run together. The limit on buffers is not checked here. */
  #tryJoin(launch: Launch, kernel: Kernel): Launch | undefined {
    const { parts, prologue } = launch;
    const [first] = parts;
    if (!parts.some((part) => conflicts(part, kernel))) {
      const isAlike = areSiblings(first, kernel) || (isElementwise(first) && isElementwise(kernel));
      return isAlike && (!prologue || readsOnlyRows(kernel, prologue))
        ? { prologue, parts: [...parts, kernel] }
        : undefined;
    }
    // `kernel` depends on the launch. It can still join if the launch is one kernel, which becomes its prologue.
    if (prologue || parts.length > 1 || kernel.kind !== "product" || copiedBy(first)) return undefined;
    const length = extentOf(kernel.inner) as number;
    const rows = buffersWritten(first).find(
      (buffer) => readsOnlyRows(kernel, { kernel: first, rows: buffer }) && rowsWritten(first, buffer, length),
    );
    return rows && { prologue: { kernel: first, rows }, parts: [kernel] };
  }

  /** Adds `kernel` to the earliest launch that it can join, or else gives it a launch of its own. */
  #add(kernel: Kernel): void {
    const launches = this.#launches;
    let earliest = launches.length;
    const canCross = (launch: Launch): boolean => !kernelsIn(launch).some((member) => conflicts(member, kernel));
    while (earliest > Math.max(launches.length - MAX_LAUNCHES_CROSSED, 0) && canCross(launches[earliest - 1]))
      earliest--;

    // A copy that will be dropped must not hold back the update that follows it.
    let insertAt = copiedBy(kernel) ? earliest : launches.length;
    for (let i = Math.max(earliest - 1, 0); i < launches.length; i++) {
      const joined = this.#tryJoin(launches[i], kernel);
      if (joined && this.#fits(joined)) {
        launches[i] = joined;
        return;
      }
      // A product that does not fit stays beside its siblings, so that what follows each of them can be joined.
      if (joined) insertAt = kernel.kind === "product" && areSiblings(launches[i].parts[0], kernel) ? i + 1 : insertAt;
    }
    launches.splice(insertAt, 0, { parts: [kernel] });
  }

  #bundle(launch: Launch): BundleKernel {
    const { parts, prologue } = launch;
    const members = kernelsIn(launch);
    const [{ builder, outer, inner }] = parts;
    return {
      kind: "bundle",
      parts,
      prologue: prologue && { ...prologue, storesRows: this.#storesRows(launch) },
      builder,
      outer,
      inner,
      ops: [...new Set(members.flatMap(({ ops }) => ops))],
      stores: members.flatMap(({ stores }) => stores),
      blockers: new Map(members.flatMap(({ blockers }) => [...(blockers ?? [])])),
    };
  }
}

/** Whether `kernel` is a product that reads only `rows` from the prologue, and writes no buffer of the prologue. */
function readsOnlyRows(kernel: Kernel, { kernel: prologue, rows }: Pick<Prologue, "kernel" | "rows">): boolean {
  if (kernel.kind !== "product" || changesBufferOf(kernel, prologue)) return false;
  const shared = buffersWritten(prologue).filter((buffer) => buffersOf(kernel).includes(buffer));
  return shared.every((buffer) => buffer === rows) && rowsRead(kernel, rows) !== undefined;
}

/** Returns `kernels` with as many as possible joined into bundles. `results` are the buffers that later steps read. */
export const bundleKernels = (
  kernels: readonly Kernel[],
  results: ReadonlySet<Buffer>,
  limits: TargetLimits,
): Kernel[] => new Bundler(kernels, results, limits).kernels;
