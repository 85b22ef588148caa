import { copyOf, type TypedArray, viewOf } from "../arrays.ts";
import type { Calls, PreparedCall } from "../artefact/model.ts";
import { clear, preparedViews } from "../artefact/prepared.ts";
import type { State, StateTensor } from "../artefact/state.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { FileWeights } from "./file-weights.ts";
import { layOutCall, type PlacedTensor } from "./frame.ts";
import type { Heap } from "./heap.ts";
import { roundUp } from "./memory.ts";
import type { WasmCode, WasmProgram } from "./program.ts";
import type { WasmSession } from "./session.ts";

export type ArtefactSession = WasmSession<FileWeights>;

interface Instance {
  readonly session: ArtefactSession;
  readonly program: WasmProgram;
}

interface WasmStateTensor extends StateTensor {
  readonly heap: Heap;
  readonly view: TypedArray;
}

/** The room that a memory gets before a prepared call pins it. Pages that are never touched cost nothing. */
const spareBytes = (weightBytes: number, callBytes: number): number =>
  8 * weightBytes + Math.min(4 * callBytes, 2 ** 28) + 4 * 2 ** 20;

const viewAt = (heap: Heap, address: number, { dtype, length }: PlacedTensor): TypedArray =>
  viewOf(dtype, heap.memory.buffer, address, length);

function newStateTensor(heap: Heap, tensor: PlacedTensor): WasmStateTensor {
  const block = heap.allocateZeroed(tensor.bytes);
  const view = viewAt(heap, block.address, tensor);
  return { heap, view, reset: () => clear(view), free: () => heap.free(block) };
}

/**
 * The calls of an artefact on wasm. A prepared call pins its memory, since growing would detach its views. Calls that need
 * more than the room to spare, which is eight times the weights, get a further session with a copy of the weights.
 */
export class WasmCalls implements Calls<WasmStateTensor> {
  readonly #code: WasmCode;
  readonly #newSession: () => ArtefactSession;
  readonly #instances: Instance[] = [];

  /** `first` holds the weights, and `newSession` gives a session with room for them. */
  constructor(code: WasmCode, first: ArtefactSession, newSession: () => ArtefactSession) {
    this.#code = code;
    this.#newSession = newSession;
    this.#instantiate(first);
  }

  #instantiate(session: ArtefactSession): Instance {
    const instance = { session, program: session.load(this.#code) };
    this.#instances.push(instance);
    return instance;
  }

  /** An instance whose memory has room for `bytes`, or can grow. */
  #instanceWithRoom(bytes: number): Instance {
    const found = this.#instances.find(({ session }) => session.heap.hasRoom(bytes));
    if (found) return found;
    const further = this.#newSession();
    further.weights.bytes.set(this.#instances[0].session.weights.bytes);
    return this.#instantiate(further);
  }

  call(position: number, inputs: readonly TypedArray[], sizes: Sizes): TypedArray[] {
    const layout = layOutCall(this.#code.functions[position], sizes);
    // Nothing bounds what stages allocate, so they need a memory that can grow.
    const { session, program } = this.#instanceWithRoom(
      this.#code.functions[position].stages ? Infinity : layout.bytes,
    );
    const { heap } = session;
    const block = heap.allocate(layout.bytes);
    const frame = block.address;
    const view = (tensor: PlacedTensor): TypedArray => viewAt(heap, frame + (tensor.offset as number), tensor);
    try {
      program.fillFrame(position, frame, layout, sizes);
      for (const { word, offset } of [...layout.inputs, ...layout.outputs]) {
        heap.words[frame / 4 + word] = frame + (offset as number);
      }
      for (const [i, tensor] of layout.inputs.entries()) view(tensor).set(inputs[i]);
      if (program.run(position, frame, sizes)) program.report(position, frame, sizes);
      return layout.outputs.map((tensor, i) => program.stagedOutputs?.[i] ?? copyOf(tensor.dtype, view(tensor)));
    } finally {
      heap.free(block);
    }
  }

  prepare(position: number, sizes: Sizes, state: State<WasmStateTensor>, range: Iterable<Sizes> = []): PreparedCall {
    const fn = this.#code.functions[position];
    // Each tensor gets a block of its own, since state may outlive the call.
    const layout = layOutCall(fn, sizes, -1);
    // Smaller sizes may need more scratch space, as where a loop takes more rows at once if they are shorter.
    for (const other of range)
      layout.bytes = Math.max(layout.bytes, layout.scratch + roundUp(evaluateSize(fn.scratch, other)));
    const ownOutputs = layout.outputs.filter((_, i) => fn.outputs[i].reuses === undefined);
    const held = state.held(fn);
    const bytesIn = (heap?: Heap): number =>
      [...layout.inputs.filter((_, i) => !heap || held[i]?.heap !== heap), ...ownOutputs].reduce(
        (sum, { bytes }) => sum + roundUp(bytes || 1),
        layout.bytes,
      );
    const besideState = this.#instances.find(
      ({ session: { heap } }) => held.some((tensor) => tensor?.heap === heap) && heap.hasRoom(bytesIn(heap)),
    );
    const { session, program } = besideState ?? this.#instanceWithRoom(bytesIn());
    const { heap } = session;
    heap.pin(bytesIn(heap), spareBytes(session.weights.bytes.length, bytesIn(heap)));

    const blocks = [heap.allocate(layout.bytes)];
    const frame = blocks[0].address;
    const newView = (tensor: PlacedTensor): TypedArray => {
      const block = heap.allocateZeroed(tensor.bytes);
      blocks.push(block);
      return viewAt(heap, block.address, tensor);
    };
    const shared = state.join(fn, sizes, (i) => newStateTensor(heap, layout.inputs[i]));
    const inputs = layout.inputs.map((tensor, i) => (shared[i]?.heap === heap ? shared[i].view : newView(tensor)));
    const outputs = layout.outputs.map((tensor, i) => inputs[fn.outputs[i].reuses ?? -1] ?? newView(tensor));
    program.fillFrame(position, frame, layout, sizes);
    for (const [i, { word }] of layout.inputs.entries()) heap.words[frame / 4 + word] = inputs[i].byteOffset;
    for (const [i, { word }] of layout.outputs.entries()) heap.words[frame / 4 + word] = outputs[i].byteOffset;

    const shown = inputs.map((view, i) => shared[i]?.view ?? view);
    const { convertNumbers, carries, ...views } = preparedViews(fn, shown, outputs);
    // State that lies in another memory is copied in before each run.
    const copiesIn = inputs.flatMap((to, i) => (to === shown[i] ? [] : { from: shown[i], to }));
    // An output shares memory with no input but its own, so the order of the copies is free even where states swap.
    const copiesOut = carries
      .map(({ input, output }) => ({ from: outputs[output], to: shown[input] }))
      .filter(({ from, to }) => from !== to);
    return {
      ...views,
      run(now = sizes): void {
        if (now !== sizes) program.fillFrame(position, frame, layout, now);
        convertNumbers();
        for (let i = 0; i < copiesIn.length; i++) copiesIn[i].to.set(copiesIn[i].from);
        if (program.run(position, frame, now)) program.report(position, frame, now);
        for (let i = 0; i < copiesOut.length; i++) copiesOut[i].to.set(copiesOut[i].from);
      },
      reset(): void {
        for (let i = 0; i < copiesOut.length; i++) clear(copiesOut[i].from);
      },
      free(): void {
        for (const block of blocks) heap.free(block);
      },
    };
  }

  close(): void {
    for (const { session } of this.#instances.splice(0)) session.close();
  }
}
