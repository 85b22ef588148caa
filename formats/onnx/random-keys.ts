import { fail } from "../../compiler/ir/location.ts";
import type { Tensor } from "../../library/core/tensor.ts";
import { random } from "../../library/namespaces.ts";
import { freshSeed, SEED_INPUT } from "../../runtime/seed.ts";
import { valuesAreVisible } from "../imported/known.ts";
import { allNodes, type GraphNode, type ResolvedGraph } from "./graph.ts";
import { OPS } from "./ops/index.ts";

// A compiled function has no state, so the PRNG key of a random node is derived from the node and a per-call seed.

const isRandom = ({ op, callee }: GraphNode): boolean => !callee && "draw" in (OPS.get(op) ?? {});

/** A random node in a loop would get the same key in every iteration. */
function refuseDrawsInLoops(nodes: readonly GraphNode[]): void {
  for (const loop of nodes.filter(({ op }) => op !== "If")) {
    const node = [...loop.graphs.values()].flatMap(allNodes).find(isRandom);
    if (!node) continue;
    const place = `the body of "${loop.name}" (${loop.op})`;
    fail(
      "unsupported",
      `The node "${node.name}" (${node.op}) draws random numbers in ${place}, which is not supported.`,
    );
  }
}

const bitsOf = (seed: number): number => new Int32Array(Float32Array.of(seed).buffer)[0];

/** The keys of the random nodes of a model. */
export class RandomKeys {
  readonly #nodes: readonly GraphNode[];

  constructor(main: ResolvedGraph) {
    const nodes = allNodes(main);
    refuseDrawsInLoops(nodes);
    this.#nodes = nodes.filter(isRandom);
  }

  get areNeeded(): boolean {
    return this.#nodes.length > 0;
  }

  /** Whether some node has no `seed` attribute, and so must draw new numbers at each call. */
  get needFreshSeed(): boolean {
    return this.#nodes.some(({ view }) => !view.has("seed"));
  }

  /** The key of `node`. `seed` is the call's seed input, if it was given one. */
  keyOf(node: GraphNode, seed: Tensor | undefined): Tensor {
    const { view } = node;
    if (view.has("seed")) return random.foldIn(random.key(bitsOf(view.float("seed"))), seed ?? 0);
    // The second fold keeps these keys apart from those of seeded nodes.
    const own = random.foldIn(random.key(this.#nodes.indexOf(node)), -1);
    return random.foldIn(own, seed ?? this.#defaultSeed(node));
  }

  #defaultSeed({ name, op }: GraphNode): number {
    if (valuesAreVisible()) return freshSeed()[0];
    return fail(
      "unsupported",
      `The node "${name}" (${op}) has no seed, so once compiled it would draw the same numbers at every call. ` +
        `Pass the model an int32 as its input ${SEED_INPUT}, and vary it. Or compile model.call itself, which gets a new seed at each call.`,
    );
  }
}
