import { copyOf, type TypedArray, viewOf } from "../arrays.ts";
import type { ModelBackend, PreparedCall } from "../artefact/model.ts";
import { clear, preparedViews } from "../artefact/prepared.ts";
import type { State, StateTensor } from "../artefact/state.ts";
import { evaluateSize, type Sizes } from "../sizes.ts";
import type { FileWeights } from "./file-weights.ts";
import { type CallLayout, layOutCall, type PlacedTensor, type WasmFunctionManifest } from "./frame.ts";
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

/**
 * The spare room that a memory gets before a prepared call fixes its size. Pages that are never touched cost nothing.
 */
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
 * Runs an artefact's functions on wasm. A prepared call fixes the size of its memory, since growing would detach its
 * views. A later call that does not fit in the spare room gets another session, with a copy of the weights.
 */
export class WasmBackend implements ModelBackend<WasmStateTensor> {
  readonly #code: WasmCode;
  readonly #newSession: () => ArtefactSession;
  readonly #instances: Instance[] = [];

  /** `first` already holds the weights. `newSession` returns a session with room for them. */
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

  /**
   * Returns an instance with room for a prepared call, and fixes the size of its memory. It prefers the one that holds the
   * call's state, since state in another memory has to be copied at each run.
   */
  #instanceForPrepared(fn: WasmFunctionManifest, layout: CallLayout, state: State<WasmStateTensor>): Instance {
    const existing = state.find(fn);
    const newOutputs = layout.outputs.filter((_, i) => fn.outputs[i].reuses === undefined);
    const bytesNeededIn = (heap?: Heap): number => {
      const newInputs = layout.inputs.filter((_, i) => !heap || existing[i]?.heap !== heap);
      return [...newInputs, ...newOutputs].reduce((sum, { bytes }) => sum + roundUp(bytes || 1), layout.bytes);
    };
    const withState = this.#instances.find(
      ({ session: { heap } }) => existing.some((tensor) => tensor?.heap === heap) && heap.hasRoom(bytesNeededIn(heap)),
    );
    const instance = withState ?? this.#instanceWithRoom(bytesNeededIn());
    const { heap, weights } = instance.session;
    const bytes = bytesNeededIn(heap);
    heap.fixSize(bytes, spareBytes(weights.bytes.length, bytes));
    return instance;
  }

  prepare(position: number, sizes: Sizes, state: State<WasmStateTensor>, range: Iterable<Sizes> = []): PreparedCall {
    const fn = this.#code.functions[position];
    // Each tensor gets a block of its own, since state may outlive the call.
    const layout = layOutCall(fn, sizes, -1);
    // Smaller sizes may need more scratch space: a loop may take more rows at once if they are shorter.
    for (const other of range) {
      layout.bytes = Math.max(layout.bytes, layout.scratch + roundUp(evaluateSize(fn.scratch, other)));
    }
    const { session, program } = this.#instanceForPrepared(fn, layout, state);
    const { heap } = session;

    const blocks = [heap.allocate(layout.bytes)];
    const frame = blocks[0].address;
    const newView = (tensor: PlacedTensor): TypedArray => {
      const block = heap.allocateZeroed(tensor.bytes);
      blocks.push(block);
      return viewAt(heap, block.address, tensor);
    };
    const shared = state.findOrCreate(fn, sizes, (i) => newStateTensor(heap, layout.inputs[i]));
    const inputs = layout.inputs.map((tensor, i) => (shared[i]?.heap === heap ? shared[i].view : newView(tensor)));
    const outputs = layout.outputs.map((tensor, i) => inputs[fn.outputs[i].reuses ?? -1] ?? newView(tensor));
    program.fillFrame(position, frame, layout, sizes);
    for (const [i, { word }] of layout.inputs.entries()) heap.words[frame / 4 + word] = inputs[i].byteOffset;
    for (const [i, { word }] of layout.outputs.entries()) heap.words[frame / 4 + word] = outputs[i].byteOffset;

    const userInputs = inputs.map((view, i) => shared[i]?.view ?? view);
    const { convertNumbers, carries, ...views } = preparedViews(fn, userInputs, outputs);
    // State that is in another memory is copied in before each run.
    const copiesIn = inputs.flatMap((to, i) => (to === userInputs[i] ? [] : { from: userInputs[i], to }));
    // An output shares memory with no input but its own, so the order of the copies is free even where states swap.
    const copiesOut = carries
      .map(({ input, output }) => ({ from: outputs[output], to: userInputs[input] }))
      .filter(({ from, to }) => from !== to);
    return {
      ...views,
      run(runSizes = sizes): void {
        if (runSizes !== sizes) program.fillFrame(position, frame, layout, runSizes);
        convertNumbers();
        for (let i = 0; i < copiesIn.length; i++) copiesIn[i].to.set(copiesIn[i].from);
        if (program.run(position, frame, runSizes)) program.report(position, frame, runSizes);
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
