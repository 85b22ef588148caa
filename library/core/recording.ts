import type { Attributes } from "../../compiler/ir/attributes.ts";
import { isInexact } from "../../compiler/ir/dtype.ts";
import { Graph, type OperationOptions } from "../../compiler/ir/graph.ts";
import type { OpKind } from "../../compiler/ir/kinds.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import type { Context } from "../../compiler/tracing/context.ts";
import { scopePath } from "../../compiler/tracing/scopes.ts";
import type { Tensor } from "./tensor.ts";

// What gradient tapes record. A tensor knows the recorders that follow it, weakly, so an op on other tensors costs
// nothing more, and the collector takes a tape that was abandoned. It cannot do so within one synchronous run; the two
// limits bound what is kept there.

export const MAX_RECORDERS = 16;
export const MAX_STEPS = 500_000;

/** An op, or the graph of a jitted function. */
export type Action = (OperationOptions & { readonly kind: OpKind }) | Graph;

export interface TapeEntry {
  readonly order: number;
  readonly action: Action;
  readonly inputs: readonly (Tensor | number)[];
  readonly outputs: readonly Tensor[];
  /** Which inputs were being followed. */
  readonly followed: readonly boolean[];
}

const followers = new WeakMap<Tensor, readonly WeakRef<Recorder>[]>();
let running = 0;
let started = 0;
/** Recorders with a lower serial number are ignored. */
let ignored = 0;
let collected: FinalizationRegistry<void> | undefined;

/** The steps from the tensors that one tape watches to those made of them. */
export class Recorder {
  paused = false;
  /** Why it has stopped for good. */
  ended: "released" | "crowded" | "overlong" | undefined;
  /** The step that made each followed tensor, or `null` for one that is only watched. */
  steps = new WeakMap<Tensor, TapeEntry | null>();
  readonly serial = started++;
  readonly #self = new WeakRef(this);
  #count = 0;

  constructor() {
    running++;
    collected ??= new FinalizationRegistry(() => running--);
    collected.register(this, undefined, this);
  }

  follow(tensor: Tensor, step: TapeEntry | null = null): void {
    if (this.ended || !isInexact(tensor.dtype) || this.steps.has(tensor)) return;
    this.steps.set(tensor, step);
    const others = (followers.get(tensor) ?? []).filter((other) => other.deref() && !other.deref()?.ended);
    if (others.length >= MAX_RECORDERS) others.shift()?.deref()?.end("crowded");
    followers.set(tensor, [...others, this.#self]);
  }

  add(action: Action, inputs: readonly (Tensor | number)[], outputs: readonly Tensor[]): void {
    if (this.#count >= MAX_STEPS) this.end("overlong");
    const followed = inputs.map((input) => this.steps.has(input as Tensor));
    const step = { order: this.#count++, action, inputs: [...inputs], outputs: [...outputs], followed };
    for (const output of outputs) this.follow(output, step);
  }

  end(reason: Recorder["ended"]): void {
    if (this.ended) return;
    this.ended = reason;
    this.steps = new WeakMap();
    collected?.unregister(this);
    running--;
  }
}

/** Whether any tape may be recording. */
export const isRecording = (): boolean => running > 0;

function recordersOf(inputs: readonly (Tensor | number)[]): Set<Recorder> {
  const recorders = new Set<Recorder>();
  for (const input of inputs) {
    for (const reference of followers.get(input as Tensor) ?? []) {
      const recorder = reference.deref();
      if (recorder && !recorder.ended && !recorder.paused && recorder.serial >= ignored) recorders.add(recorder);
    }
  }
  return recorders;
}

/** Whether a tape would record an op on `tensor`. */
export const isFollowed = (tensor: Tensor | number): boolean =>
  isRecording() && followers.has(tensor as Tensor) && recordersOf([tensor]).size > 0;

/** Tells the tapes that follow any of `inputs` that `action` has made `outputs` of them. */
export function recordStep(action: Action, inputs: readonly (Tensor | number)[], outputs: readonly Tensor[]): void {
  if (!isRecording() || !inputs.some((input) => followers.has(input as Tensor))) return;
  const named = action instanceof Graph ? action : { ...originOf(action), kind: action.kind };
  for (const recorder of recordersOf(inputs)) recorder.add(named, inputs, outputs);
}

/** Gives `copy`, having told the tapes that it holds the elements of `original`. */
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

/** `context`, with its ops shown to the tapes as well. */
export const recordingOver = (context: Context<Tensor>): Context<Tensor> => ({
  apply(kind, inputs, options) {
    const outputs = context.apply(kind, inputs, options);
    recordStep({ ...options, kind }, inputs, outputs);
    return outputs;
  },
});

/** Calls `f` as if the tapes that are running were not. One that `f` starts itself works as usual. */
export function withoutTapes<T>(f: () => T): T {
  const saved = ignored;
  ignored = started;
  try {
    return f();
  } finally {
    ignored = saved;
  }
}

/** The tensor that each constant op of a trace was made from, by the op's attributes. */
export const constantSources = new WeakMap<Attributes, Tensor>();
const embedded = new WeakMap<Graph, Tensor[]>();

/** Whether `graph` holds as a constant a tensor that a tape now follows, whose derivative would be lost. */
export function embedsFollowed(graph: Graph): boolean {
  if (!isRecording()) return false;
  const tensors =
    embedded.get(graph) ?? [...allOperations(graph)].flatMap((op) => constantSources.get(op.attributes) ?? []);
  embedded.set(graph, tensors);
  return tensors.some(isFollowed);
}
