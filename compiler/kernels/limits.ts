import { tooManyToCount } from "../../runtime/counts.ts";
import type { CountLimit } from "../../runtime/manifest.ts";
import { memoryShortage } from "../../runtime/wasm/memory.ts";
import { dimsIn } from "../ir/attributes.ts";
import { addDims, type Dim, mulDims, productOf, provablyAtMost, toSize } from "../ir/dim.ts";
import type { Graph, Operation } from "../ir/graph.ts";
import { checkLimit, LIMITS } from "../ir/limits.ts";
import { fail, type Location } from "../ir/location.ts";
import { allOperations, hasOperation } from "../ir/operations.ts";
import { formatShape, reshapeGroups, type Shape } from "../ir/types.ts";
import { boundsOf } from "../loops/index-math.ts";
import { extentOf } from "../loops/loops.ts";
import { expressionsOf, indicesOf, type Kernel, membersOf, type Program, storesOf } from "./kernel.ts";

// Checks that a program fits its target: in memory, and in the int32 that kernels count in. A value that is never
// stored, such as a large broadcast, can exceed int32 without taking any memory. Address arithmetic may wrap, but a
// number that is compared or divided must not.

/** Records a number that must fit int32. `describe` names it in an error. */
type RecordCount = (count: Dim, describe: () => string, location?: Location) => void;

function recordOperationCounts({ kind, inputs, attributes, results, location }: Operation, record: RecordCount): void {
  const of = (shape: Shape) => `${kind} ${formatShape(shape)}`;
  for (const { type } of results) {
    for (const size of type.shape) record(size, () => `an axis of ${of(type.shape)}`, location);
  }
  for (const size of dimsIn(attributes)) record(size, () => `the size ${size} of ${kind}`, location);
  if (kind === "repeat") record(attributes.trips as Dim, () => "the trips of a loop", location);
  if (kind === "reshape") {
    const from = inputs[0].type.shape;
    const to = results[0].type.shape;
    for (const group of reshapeGroups(from, to)) {
      record(productOf(from.slice(...group.from)), () => `the axes that are regrouped in ${of(to)}`, location);
    }
  }
  if (kind === "pad") {
    // Negative padding hides how far the positions reach.
    for (const [axis, size] of results[0].type.shape.entries()) {
      for (const edge of [attributes.low, attributes.high].map((edges) => (edges as Shape)[axis])) {
        if (typeof edge !== "number" || edge >= 0) continue;
        record(addDims(size, -edge), () => `an axis of ${of(results[0].type.shape)} before it is cropped`, location);
      }
    }
  }
}

/** On a `flat` target (a GPU), one counter runs over all of a kernel's outer loops, and one over all of its inner loops. */
function recordKernelCounts(kernel: Kernel, flat: boolean, record: RecordCount): void {
  const op = kernel.ops.at(-1);
  const describe = (): string => `the elements of one kernel${op ? ` (${op.kind})` : ""}`;
  const stores = storesOf(kernel);
  if (kernel.kind === "routine" && kernel.instances) record(kernel.instances.count, describe, op?.location);
  if (flat) record(extentOf(kernel.outer), describe, op?.location);
  if (flat || kernel.kind === "product") record(extentOf(kernel.inner), describe, op?.location);
  for (const { terms } of indicesOf(expressionsOf(kernel), stores)) {
    for (const { atom } of terms) {
      const bounds = atom.kind === "quotient" ? boundsOf(atom.numerator) : undefined;
      if (bounds) record(bounds.high, describe, op?.location);
    }
  }
}

/** Throws if the buffers of `program` are sure to take more memory than wasm has. */
function checkLinearMemory({ locations, slots, manifest, target }: Program): void {
  const { elementBytes } = target.limits;
  const weights = new Set<ArrayBufferView>();
  const tensors = new Map<string, Dim>();
  for (const [{ size, dtype }, location] of locations) {
    if (location.kind === "constant") weights.add(location.data);
    if (
      location.kind === "input" ||
      (location.kind === "output" && manifest.outputs[location.index].reuses === undefined)
    ) {
      tensors.set(`${location.kind} ${location.index}`, mulDims(size, elementBytes(dtype)));
    }
  }
  const weightBytes = [...weights].reduce((total, { byteLength }) => total + byteLength, 0);
  if (weightBytes > LIMITS.memoryBytes) {
    const sizes = `The weights take ${weightBytes} bytes, and WebAssembly has ${LIMITS.memoryBytes} (4 GiB) at most.`;
    fail("out-of-memory", `${sizes} Store them in fewer bits, as compile does with quantize.`);
  }
  const bytes = [weightBytes, ...tensors.values(), ...slots]
    .filter((size) => typeof size === "number")
    .reduce((a, b) => a + b, 0);
  if (bytes > LIMITS.memoryBytes) fail("out-of-memory", memoryShortage(bytes).reason);
}

/** Throws if a buffer of `program` is too large for any GPU. Each call checks the limits of the actual device. */
function checkBindings({ locations, target }: Program): void {
  const { elementBytes } = target.limits;
  for (const { size, dtype } of locations.keys()) {
    const bytes = mulDims(size, elementBytes(dtype));
    if (typeof bytes !== "number") continue;
    checkLimit(
      bytes,
      LIMITS.memoryBytes,
      () => `A tensor would take ${bytes} bytes on the GPU`,
      "Use smaller batches.",
    );
  }
}

/** Throws if the buffers of `program` cannot fit its target. */
export const checkMemory = (program: Program): void =>
  program.target.memory === "linear" ? checkLinearMemory(program) : checkBindings(program);

/**
 * Throws if a static count of `program` exceeds int32. Returns the symbolic counts, which each call must check. A count
 * is left out if it could be too large only if some buffer were. `graph` is the graph that `program` was built from.
 */
export function countLimits(graph: Graph, program: Program): CountLimit[] {
  const { limits, execution } = program.target;
  const counts = new Map<Dim, { describe: () => string; location?: Location }>();
  const record: RecordCount = (count, describe, location) => {
    if (!(typeof count === "number" && count <= LIMITS.count) && !counts.has(count))
      counts.set(count, { describe, location });
  };
  for (const { type } of graph.parameters) {
    for (const size of type.shape) record(size, () => `an axis of the input ${formatShape(type.shape)}`);
  }
  for (const op of allOperations(graph)) recordOperationCounts(op, record);
  for (const { size } of program.locations.keys()) record(size, () => "the elements of a stored tensor");
  // Only a value that is too large as a whole gives a kernel too many points.
  const risky = hasOperation(graph, ({ results }) => results.some(({ type }) => !isCountable(type.shape)));
  if (risky)
    for (const kernel of program.kernels.flatMap(membersOf)) recordKernelCounts(kernel, execution === "grid", record);

  const bytes = new Set(
    [...program.locations.keys()]
      .filter((buffer) => !program.allocatedBy.has(buffer))
      .map(({ size, dtype }) => mulDims(size, limits.elementBytes(dtype))),
  );
  return [...counts].flatMap(([count, { describe, location }]) => {
    // No buffer has 2³² bytes.
    if ([...bytes].some((own) => provablyAtMost(mulDims(count, 2), own))) return [];
    if (typeof count !== "number") return { size: toSize(count), text: describe() };
    return fail("limit-exceeded", tooManyToCount(graph.name, describe(), count), location);
  });
}

function isCountable(shape: Shape): boolean {
  const size = productOf(shape);
  return typeof size === "number" && size <= LIMITS.count;
}
