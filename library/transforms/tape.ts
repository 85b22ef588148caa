import { isInexact } from "../../compiler/ir/dtype.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { Structure } from "../../runtime/manifest.ts";
import { checkFlag, checkFunction, checkOptions, describe } from "../core/arguments.ts";
import { toTensor } from "../core/operands.ts";
import { MAX_RECORDERS, MAX_TAPE_STEPS, Recorder } from "../core/tape-recording.ts";
import { Tensor } from "../core/tensor.ts";
import { flatten, leavesLike, unflatten } from "../core/trees.ts";
import { filled } from "../primitives/pointwise.ts";
import type { Mapped } from "../tree.ts";
import { callSynchronously } from "./functions.ts";
import { toTensorOfType } from "./tangents.ts";
import { backpropagate } from "./tape-backward.ts";

export interface GradientTapeOptions {
  /** Allows `gradient` to be called more than once. The tape then records until it is disposed of. */
  readonly persistent?: boolean;
}

function tensorsOf(what: string, tree: unknown): { structure: Structure; tensors: Tensor[] } {
  const leaves: unknown[] = [];
  const structure = flatten(tree, leaves);
  const tensors = leaves.map((leaf) => {
    if (leaf instanceof Tensor) return toTensor(what, leaf);
    return fail(
      "invalid-argument",
      `${what} must be a tensor or a tree of them, but holds ${describe(leaf)}. Use np.array.`,
    );
  });
  return { structure, tensors };
}

/** Records the ops on the tensors that it watches, eagerly or while tracing, and differentiates them afterwards. */
export class GradientTape {
  readonly #persistent: boolean;
  #recorder: Recorder | undefined;
  #released = false;

  constructor(options?: GradientTapeOptions) {
    const { persistent = false } = checkOptions("GradientTape", options, ["persistent"]);
    this.#persistent = checkFlag("GradientTape", "persistent", persistent);
  }

  /** Records every op on the tensors of `tree` from now on. Returns `tree`. */
  watch<T>(tree: T): T {
    const { tensors } = tensorsOf("What a tape watches", tree);
    const recorder = this.#open();
    recorder.paused = false;
    for (const tensor of tensors) recorder.follow(tensor);
    return tree;
  }

  /** Calls `f` with recording turned on, and then restores the previous state. Returns the result of `f`. */
  record<T>(f: () => T): T {
    checkFunction("tape.record", f);
    const paused = this.#recorder?.paused ?? true;
    const recorder = this.#open();
    recorder.paused = false;
    try {
      return callSynchronously(f, []) as T;
    } finally {
      recorder.paused = paused;
    }
  }

  /**
   * Returns the gradient of the sum of `target`, weighted by `outputGradients`, with respect to each of `sources`. It
   * is `null` for a source that is not watched, or that the target does not depend on.
   */
  gradient<Sources>(target: unknown, sources: Sources, outputGradients?: unknown): Mapped<Sources, Tensor | null> {
    const targets = tensorsOf("The target of tape.gradient", target);
    const { structure, tensors } = tensorsOf("The sources of tape.gradient", sources);
    const what = "The outputGradients of tape.gradient";
    const isGiven = (value: unknown): boolean => value !== undefined && value !== null;
    const { steps } = this.#open();
    const weights = isGiven(outputGradients) ? leavesLike(targets.structure, outputGradients, what) : [];
    const seeds = targets.tensors.map(({ type }, i) => {
      if (!isInexact(type.dtype)) return undefined;
      return isGiven(weights[i]) ? toTensorOfType(what, weights[i], type) : filled(type.shape, 1, type.dtype);
    });
    if (!this.#persistent) this.dispose();
    const gradients = backpropagate(steps, targets.tensors, seeds, tensors).map((gradient) => gradient ?? null);
    return unflatten(structure, gradients) as Mapped<Sources, Tensor | null>;
  }

  /** Stops recording, and frees what was recorded. This is optional: the garbage collector frees it too. */
  dispose(): void {
    this.#released = true;
    this.#recorder?.end("released");
  }

  #open(): Recorder {
    if (this.#released) {
      const advice = "Make a new tape, or one with { persistent: true } to call gradient more than once.";
      fail("invalid-argument", `This tape has given its gradient, or has been disposed of. ${advice}`);
    }
    this.#recorder ??= new Recorder();
    const { ended } = this.#recorder;
    if (!ended) return this.#recorder;
    const reason =
      ended === "crowded"
        ? `${MAX_RECORDERS} newer tapes follow one of its tensors. Dispose of the tapes that are no longer needed`
        : `it has recorded ${MAX_TAPE_STEPS} ops. Write long loops with lax.scan`;
    return fail("limit-exceeded", `This tape was taken for abandoned, because ${reason}.`);
  }
}
