import { tooManyToCount } from "../../runtime/counts.ts";
import type { CountLimit } from "../../runtime/manifest.ts";
import { memoryShortage } from "../../runtime/wasm/memory.ts";
import { dimsIn } from "../ir/attributes.ts";
import { addDims, type Dim, mulDims, productOf, provablyAtMost, toSize } from "../ir/dim.ts";
import type { Graph, Operation } from "../ir/graph.ts";
import { checkLimit, LIMITS } from "../ir/limits.ts";
import { fail, type Location } from "../ir/location.ts";
import { allOperations, hasOperation } from "../ir/operations.ts";
import { formatShape, regroupings, type Shape } from "../ir/types.ts";
import { boundsOf } from "../loops/index-math.ts";
import { extentOf } from "../loops/loops.ts";
import { expressionsOf, indicesOf, type Kernel, membersOf, type Program, storesOf } from "./kernel.ts";

// Kernels count in int32, and a value that is never stored can pass that at no cost in memory. Addresses may wrap, but
// whatever is compared or divided must not.

/** Takes note of a number that kernels must hold. `what` names it in an error. */
type Note = (count: Dim, what: () => string, location?: Location) => void;

function noteOperation({ kind, inputs, attributes, results, location }: Operation, note: Note): void {
  const of = (shape: Shape) => `${kind} ${formatShape(shape)}`;
  for (const { type } of results) {
    for (const size of type.shape) note(size, () => `an axis of ${of(type.shape)}`, location);
  }
  for (const size of dimsIn(attributes)) note(size, () => `the size ${size} of ${kind}`, location);
  if (kind === "repeat") note(attributes.trips as Dim, () => "the trips of a loop", location);
  if (kind === "reshape") {
    const from = inputs[0].type.shape;
    const to = results[0].type.shape;
    for (const group of regroupings(from, to)) {
      note(productOf(from.slice(...group.from)), () => `the axes that are regrouped in ${of(to)}`, location);
    }
  }
  if (kind === "pad") {
    // Negative padding hides how far the positions reach.
    for (const [axis, size] of results[0].type.shape.entries()) {
      for (const edge of [attributes.low, attributes.high].map((edges) => (edges as Shape)[axis])) {
        if (typeof edge !== "number" || edge >= 0) continue;
        note(addDims(size, -edge), () => `an axis of ${of(results[0].type.shape)} before it is cropped`, location);
      }
    }
  }
}

/** A `flat` target numbers all the points of a kernel's outer loops with one counter, and likewise those of its inner. */
function noteKernel(kernel: Kernel, flat: boolean, note: Note): void {
  const op = kernel.ops.at(-1);
  const what = (): string => `the elements of one kernel${op ? ` (${op.kind})` : ""}`;
  const stores = storesOf(kernel);
  if (kernel.kind === "routine" && kernel.spread) note(kernel.spread.count, what, op?.location);
  if (flat) note(extentOf(kernel.outer), what, op?.location);
  if (flat || kernel.kind === "product") note(extentOf(kernel.inner), what, op?.location);
  for (const { terms } of indicesOf(expressionsOf(kernel), stores)) {
    for (const { atom } of terms) {
      const bounds = atom.kind === "quotient" ? boundsOf(atom.numerator) : undefined;
      if (bounds) note(bounds.high, what, op?.location);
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

/** Throws if a buffer of `program` is sure to be larger than any GPU binds. Those of one device are checked by each call. */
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
 * Throws if `program`, which was made of `graph`, has a count beyond int32. Gives those that named sizes leave to the
 * call, but for any that could be too large only if a buffer were.
 */
export function countLimits(graph: Graph, program: Program): CountLimit[] {
  const { limits, execution } = program.target;
  const counts = new Map<Dim, { what: () => string; location?: Location }>();
  const note: Note = (count, what, location) => {
    if (!(typeof count === "number" && count <= LIMITS.count) && !counts.has(count))
      counts.set(count, { what, location });
  };
  for (const { type } of graph.parameters) {
    for (const size of type.shape) note(size, () => `an axis of the input ${formatShape(type.shape)}`);
  }
  for (const op of allOperations(graph)) noteOperation(op, note);
  for (const { size } of program.locations.keys()) note(size, () => "the elements of a stored tensor");
  // Only a value that is too large as a whole gives a kernel too many points.
  const risky = hasOperation(graph, ({ results }) => results.some(({ type }) => !isCountable(type.shape)));
  if (risky) for (const kernel of program.kernels.flatMap(membersOf)) noteKernel(kernel, execution === "grid", note);

  const bytes = new Set(
    [...program.locations.keys()]
      .filter((buffer) => !program.allocatedBy.has(buffer))
      .map(({ size, dtype }) => mulDims(size, limits.elementBytes(dtype))),
  );
  return [...counts].flatMap(([count, { what, location }]) => {
    // No buffer has 2³² bytes.
    if ([...bytes].some((own) => provablyAtMost(mulDims(count, 2), own))) return [];
    if (typeof count !== "number") return { size: toSize(count), text: what() };
    return fail("limit-exceeded", tooManyToCount(graph.name, what(), count), location);
  });
}

function isCountable(shape: Shape): boolean {
  const size = productOf(shape);
  return typeof size === "number" && size <= LIMITS.count;
}
