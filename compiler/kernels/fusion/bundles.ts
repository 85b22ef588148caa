import { addTo } from "../../ir/maps.ts";
import type { Buffer } from "../../loops/expr.ts";
import { extentOf } from "../../loops/loops.ts";
import type { TargetLimits } from "../../target.ts";
import { copiedBy } from "../buffers/liveness.ts";
import { type BundleKernel, buffersOf, buffersWritten, type Kernel, type Prologue } from "../kernel.ts";
import { rowsRead, rowsWritten } from "./prologue.ts";

// Horizontal fusion, for targets where a launch costs more than a small kernel. A kernel moves back to join an earlier one
// that it does not depend on: a map joins maps, and a product joins those that read the same input.
//
//   norm, q, rotate q, k, write k, v, write v   ->   [norm: q, k, v], [rotate q, write k, write v]

// A kernel moves back past at most this many launches, since its results then take memory for longer.
const MOST_PASSED = 12;

/** Kernels that will be launched together. */
interface Launch {
  readonly parts: readonly Kernel[];
  /** The kernel that fills the `rows` that all of the parts read. */
  readonly before?: Pick<Prologue, "kernel" | "rows">;
}

const kernelsIn = ({ parts, before }: Launch): readonly Kernel[] => (before ? [before.kernel, ...parts] : parts);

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
    for (const kernel of kernels) this.#place(kernel);
  }

  get kernels(): Kernel[] {
    return this.#launches.map((launch) => (kernelsIn(launch).length === 1 ? launch.parts[0] : this.#bundle(launch)));
  }

  /** Whether anything outside `launch` needs the rows that its prologue works out. */
  #storesRows(launch: Launch): boolean {
    const rows = launch.before?.rows;
    if (!rows) return false;
    return this.#results.has(rows) || (this.#users.get(rows) ?? []).some((user) => !kernelsIn(launch).includes(user));
  }

  #fits(launch: Launch): boolean {
    const buffers = new Set(kernelsIn(launch).flatMap(buffersOf));
    if (launch.before && !this.#storesRows(launch)) buffers.delete(launch.before.rows);
    return buffers.size <= this.#limits.buffers;
  }

  /** `launch` with `kernel` in it, bindings aside, if they can run together. */
  #joined(launch: Launch, kernel: Kernel): Launch | undefined {
    const { parts, before } = launch;
    const [first] = parts;
    if (!parts.some((part) => conflicts(part, kernel))) {
      const isAlike = areSiblings(first, kernel) || (isElementwise(first) && isElementwise(kernel));
      return isAlike && (!before || readsOnlyRows(kernel, before)) ? { before, parts: [...parts, kernel] } : undefined;
    }
    if (before || parts.length > 1 || kernel.kind !== "product" || copiedBy(first)) return undefined;
    const length = extentOf(kernel.inner) as number;
    const rows = buffersWritten(first).find(
      (buffer) => readsOnlyRows(kernel, { kernel: first, rows: buffer }) && rowsWritten(first, buffer, length),
    );
    return rows && { before: { kernel: first, rows }, parts: [kernel] };
  }

  #place(kernel: Kernel): void {
    const launches = this.#launches;
    let earliest = launches.length;
    const mayPass = (launch: Launch): boolean => !kernelsIn(launch).some((member) => conflicts(member, kernel));
    while (earliest > Math.max(launches.length - MOST_PASSED, 0) && mayPass(launches[earliest - 1])) earliest--;

    // A copy that will be dropped must not hold back the update that follows it.
    let place = copiedBy(kernel) ? earliest : launches.length;
    for (let i = Math.max(earliest - 1, 0); i < launches.length; i++) {
      const joined = this.#joined(launches[i], kernel);
      if (joined && this.#fits(joined)) {
        launches[i] = joined;
        return;
      }
      // A product that does not fit stays beside its siblings, so that what follows each of them can be joined.
      if (joined) place = kernel.kind === "product" && areSiblings(launches[i].parts[0], kernel) ? i + 1 : place;
    }
    launches.splice(place, 0, { parts: [kernel] });
  }

  #bundle(launch: Launch): BundleKernel {
    const { parts, before } = launch;
    const members = kernelsIn(launch);
    const [{ builder, outer, inner }] = parts;
    return {
      kind: "bundle",
      parts,
      prologue: before && { ...before, storesRows: this.#storesRows(launch) },
      builder,
      outer,
      inner,
      ops: [...new Set(members.flatMap(({ ops }) => ops))],
      stores: members.flatMap(({ stores }) => stores),
      blockers: new Map(members.flatMap(({ blockers }) => [...(blockers ?? [])])),
    };
  }
}

/** Whether `kernel` is a product that needs nothing of the prologue but its rows, and changes nothing that it uses. */
function readsOnlyRows(kernel: Kernel, { kernel: prologue, rows }: Pick<Prologue, "kernel" | "rows">): boolean {
  if (kernel.kind !== "product" || changesBufferOf(kernel, prologue)) return false;
  const shared = buffersWritten(prologue).filter((buffer) => buffersOf(kernel).includes(buffer));
  return shared.every((buffer) => buffer === rows) && rowsRead(kernel, rows) !== undefined;
}

/** `kernels` in fewer launches. Later steps read the buffers among `results`. */
export const bundleKernels = (
  kernels: readonly Kernel[],
  results: ReadonlySet<Buffer>,
  limits: TargetLimits,
): Kernel[] => new Bundler(kernels, results, limits).kernels;
