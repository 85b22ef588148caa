import { TracefuseError } from "../errors.ts";
import type { FunctionManifest } from "../manifest.ts";
import { type Sizes, shapeOf } from "../sizes.ts";

/** One tensor of state. */
export interface StateTensor {
  /** Zeroes it. */
  reset(): void;
  free(): void;
}

/** The object that a prepared call exposes as its `state`. */
export interface StateHandle {
  /** The length of a cache that grows. */
  length?: number;
}

/**
 * The tensors that prepared calls share, keyed by input name. They are freed when the last of those calls is closed.
 */
export class State<Tensor extends StateTensor> {
  /** How many open calls use it. */
  users = 0;
  /** Incremented by each reset, and by each rollback after a failure. */
  generation = 0;
  /** The names of the inputs that some function of the artefact carries. Any input of such a name is state. */
  readonly #names: ReadonlySet<string>;
  readonly #entries = new Map<string, { tensor: Tensor; type: string; carried?: boolean }>();

  constructor(functions: readonly FunctionManifest[]) {
    const carriedInputs = ({ inputs, outputs }: FunctionManifest): string[] =>
      outputs.flatMap(({ carriesTo = -1 }) => inputs[carriesTo]?.name ?? []);
    this.#names = new Set(functions.flatMap(carriedInputs));
  }

  /** For each input of `fn`: the type that it has at `sizes`, if it is state. */
  #typesIn(fn: FunctionManifest, sizes: Sizes): (string | undefined)[] {
    return fn.inputs.map((slot) =>
      this.#names.has(slot.name) && !slot.number ? `${slot.dtype}[${shapeOf(slot, sizes).join(", ")}]` : undefined,
    );
  }

  /** Throws unless `fn` has some of this state among its inputs, and with the same types. */
  checkSharing(fn: FunctionManifest, sizes: Sizes): void {
    const types = this.#typesIn(fn, sizes);
    let shares = false;
    for (const [i, { name }] of fn.inputs.entries()) {
      const entry = types[i] && this.#entries.get(name);
      if (!entry) continue;
      shares = true;
      if (entry.type === types[i]) continue;
      const reason = `${fn.name}.prepare: ${name} is ${types[i]}, but the state holds ${entry.type}.`;
      throw new TracefuseError("shape-mismatch", reason);
    }
    if (shares) return;
    const reason = `${fn.name}.prepare: no input is in the state, which holds {${[...this.#entries.keys()].join(", ")}}.`;
    throw new TracefuseError("invalid-argument", reason);
  }

  /** For each input of `fn`: its tensor, if the state has one already. */
  find(fn: FunctionManifest): (Tensor | undefined)[] {
    return fn.inputs.map(({ name, number }) => (number ? undefined : this.#entries.get(name)?.tensor));
  }

  /** For each input of `fn`: its tensor, if it is state. `create` allocates a missing one, given the input's index. */
  findOrCreate(fn: FunctionManifest, sizes: Sizes, create: (input: number) => Tensor): (Tensor | undefined)[] {
    return this.#typesIn(fn, sizes).map((type, i) => {
      if (!type) return undefined;
      const entry = this.#entries.get(fn.inputs[i].name) ?? { tensor: create(i), type };
      entry.carried ||= fn.outputs.some(({ carriesTo }) => carriesTo === i);
      this.#entries.set(fn.inputs[i].name, entry);
      return entry.tensor;
    });
  }

  reset(): void {
    this.generation++;
    for (const { tensor, carried } of this.#entries.values()) if (carried) tensor.reset();
  }

  release(): void {
    if (--this.users > 0) return;
    for (const { tensor } of this.#entries.values()) tensor.free();
    this.#entries.clear();
  }
}
