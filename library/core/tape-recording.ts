import type { Attributes } from "../../compiler/ir/attributes.ts";
import { isInexact } from "../../compiler/ir/dtype.ts";
import { Graph, type OperationOptions } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { scopePath } from "../../compiler/tracing/scopes.ts";
import type { Tensor } from "./tensor.ts";

// The recording side of `GradientTape`. A recorder *follows* the tensors that its tape watches, and every tensor
// computed from them.
//
// Each tensor points to the recorders that follow it, so ops on other tensors cost nothing extra. The pointers are
// weak, so an abandoned tape is garbage collected. That cannot happen within one synchronous run of code, so the two
// limits below bound the memory that such tapes hold.

export const MAX_RECORDERS = 16;
export const MAX_TAPE_STEPS = 500_000;

/** An op, or the graph of a jitted function. */
export type TapeAction = (OperationOptions & { readonly kind: OpKind }) | Graph;

export interface TapeEntry {
  readonly order: number;
  readonly action: TapeAction;
  readonly inputs: readonly (Tensor | number)[];
  readonly outputs: readonly Tensor[];
  /** For each input, whether the recorder followed it when the op ran. */
  readonly followed: readonly boolean[];
}

const followers = new WeakMap<Tensor, readonly WeakRef<Recorder>[]>();
let activeRecorders = 0;
let nextSerial = 0;
/** Recorders with a lower serial number are hidden by `withoutTapes`. */
let firstVisibleSerial = 0;
let finalizer: FinalizationRegistry<void> | undefined;

/** Records the ops that lead from the tensors that one tape watches to the tensors computed from them. */
export class Recorder {
  paused = false;
  /** Why recording has stopped for good: the tape was disposed of, or it ran into `MAX_RECORDERS` or `MAX_TAPE_STEPS`. */
  ended: "released" | "crowded" | "overlong" | undefined;
  /** The step that made each followed tensor, or `null` for one that is only watched. */
  steps = new WeakMap<Tensor, TapeEntry | null>();
  readonly serial = nextSerial++;
  readonly #self = new WeakRef(this);
  #count = 0;

  constructor() {
    activeRecorders++;
    finalizer ??= new FinalizationRegistry(() => activeRecorders--);
    finalizer.register(this, undefined, this);
  }

  follow(tensor: Tensor, step: TapeEntry | null = null): void {
    if (this.ended || !isInexact(tensor.dtype) || this.steps.has(tensor)) return;
    this.steps.set(tensor, step);
    const others = (followers.get(tensor) ?? []).filter((other) => other.deref() && !other.deref()?.ended);
    if (others.length >= MAX_RECORDERS) others.shift()?.deref()?.end("crowded");
    followers.set(tensor, [...others, this.#self]);
  }

  add(action: TapeAction, inputs: readonly (Tensor | number)[], outputs: readonly Tensor[]): void {
    if (this.#count >= MAX_TAPE_STEPS) this.end("overlong");
    const followed = inputs.map((input) => this.steps.has(input as Tensor));
    const step = { order: this.#count++, action, inputs: [...inputs], outputs: [...outputs], followed };
    for (const output of outputs) this.follow(output, step);
  }

  end(reason: Recorder["ended"]): void {
    if (this.ended) return;
    this.ended = reason;
    this.steps = new WeakMap();
    finalizer?.unregister(this);
    activeRecorders--;
  }
}

/** Whether any tape may be recording. */
export const isRecording = (): boolean => activeRecorders > 0;

function recordersOf(inputs: readonly (Tensor | number)[]): Set<Recorder> {
  const recorders = new Set<Recorder>();
  for (const input of inputs) {
    for (const reference of followers.get(input as Tensor) ?? []) {
      const recorder = reference.deref();
      if (recorder && !recorder.ended && !recorder.paused && recorder.serial >= firstVisibleSerial)
        recorders.add(recorder);
    }
  }
  return recorders;
}

/** Whether a tape would record an op on `tensor`. */
export const isFollowed = (tensor: Tensor | number): boolean =>
  isRecording() && followers.has(tensor as Tensor) && recordersOf([tensor]).size > 0;

/** Records, on every tape that follows one of `inputs`, that `action` computed `outputs` from them. */
export function recordStep(action: TapeAction, inputs: readonly (Tensor | number)[], outputs: readonly Tensor[]): void {
  if (!isRecording() || !inputs.some((input) => followers.has(input as Tensor))) return;
  const named = action instanceof Graph ? action : { ...originOf(action), kind: action.kind };
  for (const recorder of recordersOf(inputs)) recorder.add(named, inputs, outputs);
}

/** Records that `copy` holds the elements of `original`, so that gradients pass through it. Returns `copy`. */
export function recordCopy(original: Tensor, copy: Tensor): Tensor {
  recordStep({ kind: "reshape", attributes: { shape: copy.shape } }, [original], [copy]);
  return copy;
}

const originOf = ({ attributes, regions, location, scope }: OperationOptions): OperationOptions => ({
  attributes,
  regions,
  location,
  scope: scopePath(scope),
});

/** Wraps `context` so that its ops are also recorded on the tapes. */
export const withTapeRecording = (context: Context<Tensor>): Context<Tensor> => ({
  apply(kind, inputs, options) {
    const outputs = context.apply(kind, inputs, options);
    recordStep({ ...options, kind }, inputs, outputs);
    return outputs;
  },
});

/** Calls `f` with all existing tapes hidden. A tape that `f` starts itself works as usual. */
export function withoutTapes<T>(f: () => T): T {
  const saved = firstVisibleSerial;
  firstVisibleSerial = nextSerial;
  try {
    return f();
  } finally {
    firstVisibleSerial = saved;
  }
}

/** The tensor that each constant op of a trace was made from, by the op's attributes. */
export const constantSources = new WeakMap<Attributes, Tensor>();
const embedded = new WeakMap<Graph, Tensor[]>();

/**
 * Returns whether one of the constants of `graph` is a tensor that a tape now follows. Running the graph would lose its
 * gradient.
 */
export function embedsFollowedTensor(graph: Graph): boolean {
  if (!isRecording()) return false;
  const tensors =
    embedded.get(graph) ?? [...allOperations(graph)].flatMap((op) => constantSources.get(op.attributes) ?? []);
  embedded.set(graph, tensors);
  return tensors.some(isFollowed);
}
