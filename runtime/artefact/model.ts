import type { TypedArray } from "../arrays.ts";
import { checkCounts } from "../counts.ts";
import { TracefuseError } from "../errors.ts";
import type { FunctionManifest } from "../manifest.ts";
import { type Sizes, selectVariant, shapeOf } from "../sizes.ts";
import { unflatten } from "../structure.ts";
import { bindArguments, bindSizes } from "./arguments.ts";
import { checkOptionNames } from "./assets.ts";
import { prepareGrowing } from "./growing.ts";
import { renewSeeds } from "./prepared.ts";
import { State, type StateHandle, type StateTensor } from "./state.ts";

// The object that an artefact's `load` returns. It is the same on every target, and runs code through a `ModelBackend`.
// scripts/build.js drops the statements labelled OPTIONAL from artefacts that do not need them.

/** A prepared call on one target. */
export interface PreparedCall {
  readonly inputs: object;
  readonly outputs: object;
  /** Pass `sizes` if this run's sizes differ from the prepared ones. */
  run(sizes?: Sizes): unknown;
  readState?(): Promise<void>;
  /** Zeroes the call's private copies of the state. `State.reset` zeroes the state itself. */
  reset?(): void;
  free?(): void;
}

/** Runs an artefact's functions on one target. `position` is the index of a function in the manifest. */
export interface ModelBackend<Tensor extends StateTensor> {
  /** Set if `call` and `run` return promises. */
  readonly asynchronous?: true;
  call(position: number, inputs: readonly TypedArray[], sizes: Sizes): TypedArray[] | Promise<TypedArray[]>;
  /** If the sizes change from run to run, `range` lists all that may occur, and `sizes` is the largest. */
  prepare(position: number, sizes: Sizes, state: State<Tensor>, range?: Iterable<Sizes>): PreparedCall;
  close(): void;
}

type GivenSizes = Record<string, number> | undefined;

function throwClosed(what: string): never {
  throw new TracefuseError("closed", `${what} has been closed.`);
}

/** In each method, `declared` is any variant of the function that was called. They all take the same arguments. */
class LoadedModel<Tensor extends StateTensor> {
  readonly #functions: readonly FunctionManifest[];
  /** `undefined` once the model has been closed. */
  #backend: ModelBackend<Tensor> | undefined;
  /** The state behind each handle that a prepared call exposes as `state`. */
  readonly #states = new WeakMap<object, State<Tensor>>();
  /** The `close` function of each prepared call that is still open. */
  readonly #openCalls = new Set<() => void>();

  constructor(functions: readonly FunctionManifest[], backend: ModelBackend<Tensor>) {
    this.#functions = functions;
    this.#backend = backend;
  }

  #openBackend(): ModelBackend<Tensor> {
    return this.#backend ?? throwClosed("The model");
  }

  #selectVariant(name: string, sizes: Sizes): number {
    const position = selectVariant(this.#functions, name, sizes);
    checkCounts(this.#functions[position], sizes);
    return position;
  }

  call(declared: FunctionManifest, args: readonly unknown[]): unknown {
    OPTIONAL: if (declared.growth) {
      throw new TracefuseError("unsupported", `${declared.name} has a cache that grows, so call it through prepare.`);
    }
    const { inputs, sizes } = bindArguments(declared, args);
    const position = this.#selectVariant(declared.name, sizes);
    const { outputs, signature } = this.#functions[position];
    const resultOf = (data: readonly TypedArray[]): unknown =>
      unflatten(
        signature.result,
        outputs.map((slot, i) => ({ dtype: slot.dtype, shape: shapeOf(slot, sizes), data: data[i] })),
      );
    const data = this.#openBackend().call(position, inputs, sizes);
    return Array.isArray(data) ? resultOf(data) : data.then(resultOf);
  }

  prepare(declared: FunctionManifest, given?: GivenSizes, options: { state?: StateHandle } = {}): object {
    checkOptionNames(options, ["state"]);
    const handle = options.state ?? {};
    const state = options.state ? this.#sharedState(handle, declared.name) : new State<Tensor>(this.#functions);
    const call = this.#prepareOnBackend(declared, given, handle, state);
    OPTIONAL: renewSeeds(declared, call);
    state.users++;
    this.#states.set(handle, state);
    return this.#publicCall(call, handle, state);
  }

  #sharedState(handle: StateHandle, name: string): State<Tensor> {
    const state = this.#states.get(handle);
    if (!state) {
      const reason = `${name}.prepare: state must be the state of another prepared call of this model.`;
      throw new TracefuseError("invalid-argument", reason);
    }
    return state.users > 0 ? state : throwClosed("Every call that shared this state");
  }

  #prepareOnBackend(
    declared: FunctionManifest,
    given: GivenSizes,
    handle: StateHandle,
    state: State<Tensor>,
  ): PreparedCall {
    const prepareAt = (position: number, sizes: Sizes, range?: Iterable<Sizes>): PreparedCall => {
      const fn = this.#functions[position];
      OPTIONAL: if (fn.stages) {
        const reason = `${fn.name} cannot be prepared, since a prepared call has fixed buffers, and ${fn.stages[0].what} depends on data. Call it directly.`;
        throw new TracefuseError("unsupported", reason);
      }
      if (state.users > 0) state.checkSharing(fn, sizes);
      return this.#openBackend().prepare(position, sizes, state, range);
    };
    OPTIONAL: if (declared.growth) {
      return prepareGrowing(declared, given, handle, state, prepareAt.bind(null, this.#functions.indexOf(declared)));
    }
    const sizes = bindSizes(declared, given);
    return prepareAt(this.#selectVariant(declared.name, sizes), sizes);
  }

  /** Wraps `call` in the object that `prepare` returns, whose methods throw once it has been closed. */
  #publicCall(call: PreparedCall | undefined, handle: StateHandle, state: State<Tensor>): object {
    const current = (): PreparedCall => call ?? throwClosed("The prepared call");
    const close = (): void => {
      if (!this.#openCalls.delete(close)) return;
      current().free?.();
      state.release();
      call = undefined;
      // A view would keep the whole memory alive.
      Object.assign(prepared, { inputs: {}, outputs: {} });
    };
    this.#openCalls.add(close);
    const prepared = {
      inputs: current().inputs,
      outputs: current().outputs,
      state: handle,
      run: () => current().run(),
      ...(this.#openBackend().asynchronous && {
        run: async () => current().run(),
        readState: async () => current().readState?.(),
      }),
      reset(): void {
        current().reset?.();
        state.reset();
        handle.length &&= 0;
      },
      close,
    };
    return prepared;
  }

  close(): void {
    for (const closeCall of this.#openCalls) closeCall();
    this.#backend?.close();
    this.#backend = undefined;
  }
}

const closers = new WeakMap<object, () => void>();

/** Closes `model`, even if one of its functions has taken the name `close`. */
export const unload = (model: object): void => closers.get(model)?.();

/** Returns the object that the user gets from `load`: a method for each name among `functions`, and `close`. */
export function createModel<Tensor extends StateTensor>(
  functions: readonly FunctionManifest[],
  backend: ModelBackend<Tensor>,
): object {
  const loaded = new LoadedModel(functions, backend);
  // No closure may capture `backend`, or a closed model would keep its memory alive.
  const { asynchronous } = backend;
  const methods = functions.map((declared) => {
    const method = asynchronous
      ? async (...args: unknown[]) => loaded.call(declared, args)
      : (...args: unknown[]) => loaded.call(declared, args);
    return [declared.name, Object.assign(method, { prepare: loaded.prepare.bind(loaded, declared) })];
  });
  const model = Object.fromEntries(methods);
  const close = (): void => loaded.close();
  closers.set(model, close);
  return model.close ? model : Object.defineProperty(model, "close", { value: close });
}
