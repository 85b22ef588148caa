import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { random } from "../../library/namespaces.ts";
import { freshSeed, SEED_INPUT } from "../../runtime/seed.ts";
import { valuesAreVisible } from "../imported/known.ts";
import { allSteps, type Body, type Step } from "./graph.ts";
import { OPS } from "./ops/index.ts";

// A compiled function has no state, so the key of a random node comes from the node and from a seed for the call.

const isRandom = ({ op, callee }: Step): boolean => !callee && "draw" in (OPS.get(op) ?? {});

/** Every trip of a loop would get the same key. */
function refuseDrawsInLoops(steps: readonly Step[]): void {
  for (const loop of steps.filter(({ op }) => op !== "If")) {
    const step = [...loop.graphs.values()].flatMap(allSteps).find(isRandom);
    if (!step) continue;
    const place = `the body of "${loop.name}" (${loop.op})`;
    fail(
      "unsupported",
      `The node "${step.name}" (${step.op}) draws random numbers in ${place}, which is not supported.`,
    );
  }
}

const bitsOf = (seed: number): number => new Int32Array(Float32Array.of(seed).buffer)[0];

/** The keys of the random nodes of a model. */
export class RandomKeys {
  readonly #steps: readonly Step[];

  constructor(main: Body) {
    const steps = allSteps(main);
    refuseDrawsInLoops(steps);
    this.#steps = steps.filter(isRandom);
  }

  get areNeeded(): boolean {
    return this.#steps.length > 0;
  }

  /** Whether some node must draw afresh at each call. */
  get areFresh(): boolean {
    return this.#steps.some(({ node }) => !node.has("seed"));
  }

  /** The key of `step` in a call that was given `seed`, or none. */
  keyOf(step: Step, seed: Tensor | undefined): Tensor {
    const { node } = step;
    if (node.has("seed")) return random.foldIn(random.key(bitsOf(node.float("seed"))), seed ?? 0);
    // The second fold keeps these keys apart from those of seeded nodes.
    const own = random.foldIn(random.key(this.#steps.indexOf(step)), -1);
    return random.foldIn(own, seed ?? this.#defaultSeed(step));
  }

  #defaultSeed({ name, op }: Step): number {
    if (valuesAreVisible()) return freshSeed()[0];
    return fail(
      "unsupported",
      `The node "${name}" (${op}) has no seed, so once compiled it would draw the same numbers at every call. ` +
        `Pass the model an int32 as its input ${SEED_INPUT}, and vary it. Or compile model.call itself, which gets a new seed at each call.`,
    );
  }
}
