import type { Dim } from "../../ir/dim.ts";
import type { Graph, Operation, Value } from "../../ir/graph.ts";
import { allOperations, isControl } from "../../ir/operations.ts";
import { type Shape, sizeOf, type TensorType } from "../../ir/types.ts";
import { Emitter } from "../../ops/emitter.ts";
import { newBuilder } from "../../ops/index.ts";
import { fitsLocals, MAX_LOCAL_ELEMENTS } from "../../ops/lowering.ts";
import { splitList } from "../../ops/masks.ts";
import { inline, rebuild } from "../../ops/walk.ts";

// PackLoops: a loop over small tensors can be one GPU kernel only if it binds few buffers, and its gradient has a
// buffer for each residual. So small operands and results are concatenated into vectors, and are sliced apart in the
// body:
//
//   scan (%a: f32[2], %b: f32[3], %c: f32[])     ->     scan (%abc: f32[6])

const isSmall = ({ shape }: TensorType): boolean => fitsLocals(shape);

/** Groups tensors into packs. With `lead`, `pack` and `unpack` treat those leading axes as a batch, as a scan's xs need. */
class TensorPacker {
  readonly #types: readonly TensorType[];
  /** The positions of the tensors in each pack. */
  readonly #packs: number[][] = [];

  constructor(values: readonly Value[]) {
    this.#types = values.map((value) => value.type);
    for (const [i, type] of this.#types.entries()) {
      const hasRoom = (pack: number[]): boolean =>
        this.#types[pack[0]].dtype === type.dtype &&
        [...pack, i].every((j) => isSmall(this.#types[j])) &&
        this.#length([...pack, i]) <= MAX_LOCAL_ELEMENTS;
      const pack = this.#packs.find(hasRoom);
      if (pack) pack.push(i);
      else this.#packs.push([i]);
    }
  }

  #length(pack: readonly number[]): number {
    return pack.reduce((sum, i) => sum + (sizeOf(this.#types[i]) as number), 0);
  }

  parameters(b: Emitter): Value[] {
    const typeOf = (pack: number[]): TensorType =>
      pack.length === 1 ? this.#types[pack[0]] : { ...this.#types[pack[0]], shape: [this.#length(pack)] };
    return this.#packs.map((pack) => b.builder.addParameter(typeOf(pack)));
  }

  pack(b: Emitter, values: readonly Value[], lead: Shape = []): Value[] {
    const flat = (i: number): Value => b.reshape(values[i], [...lead, this.#length([i])]);
    return this.#packs.map((pack) =>
      pack.length === 1 ? values[pack[0]] : b.op("concatenate", pack.map(flat), { axis: lead.length }),
    );
  }

  unpack(b: Emitter, packed: readonly Value[], lead: Shape = []): Value[] {
    const values: Value[] = [];
    for (const [p, pack] of this.#packs.entries()) {
      for (const [place, i] of pack.entries()) {
        const part = (): Value =>
          b.narrow(packed[p], lead.length, this.#length(pack.slice(0, place)), this.#length([i]));
        values[i] = pack.length === 1 ? packed[p] : b.reshape(part(), [...lead, ...this.#types[i].shape]);
      }
    }
    return values;
  }
}

/** Works for `scan` and for `while`, which is a scan with no xs or ys and with a condition. */
function packLoop(b: Emitter, { kind, attributes, regions }: Operation, inputs: readonly Value[]): Value[] {
  const body = regions[regions.length - 1];
  const {
    constants,
    carries = inputs.length - constants,
    length = 0,
  } = attributes as { constants: number; carries?: number; length?: Dim };
  const packings = splitList(body.parameters, constants, carries).map((values) => new TensorPacker(values));
  const [, state] = packings;
  const ys = new TensorPacker(body.results.slice(carries));
  const repacked = regions.map((region) => {
    const inner = new Emitter(newBuilder(region.name));
    const parameters = packings.map((packing) => packing.parameters(inner));
    const unpacked = packings.flatMap((packing, i) => packing.unpack(inner, parameters[i]));
    const results = inline(inner, region, unpacked);
    const [next, rows] = splitList(results, carries);
    return inner.builder.finalize(region === body ? [...state.pack(inner, next), ...ys.pack(inner, rows)] : results);
  });
  const operands = splitList(inputs, constants, carries).map((values, i) =>
    packings[i].pack(b, values, i === 2 ? [length] : []),
  );
  const counts = { constants: operands[0].length, ...(kind === "scan" && { carries: operands[1].length }) };
  const results = b.emit(kind, operands.flat(), { ...attributes, ...counts }, repacked);
  const [final, stacked] = splitList(results, operands[1].length);
  return [...state.unpack(b, final), ...ys.unpack(b, stacked, [length])];
}

/** Packs the operands and results of each outermost loop over small tensors that has more of them than `buffers`. */
export function packLoops(graph: Graph, buffers: number): Graph {
  if (graph.operations.every((op) => op.regions.length === 0)) return graph;
  return rebuild(graph, (b, op, inputs) => {
    const isLoop = isControl(op) && op.traits.control === "loop";
    const small =
      isLoop && op.regions.flatMap(allOperations).every(({ results }) => results.every(({ type }) => isSmall(type)));
    if (small) return inputs.length + op.results.length > buffers ? packLoop(b, op, inputs) : b.clone(op, inputs);
    return b.clone(op, inputs, (region) => packLoops(region, buffers));
  });
}
