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

/** A prepared call on one target. */
export interface PreparedCall {
  readonly inputs: object;
  readonly outputs: object;
  /** `sizes` are those of this run, where they are not the prepared ones. */
  run(sizes?: Sizes): unknown;
  readState?(): Promise<void>;
  /** Zeroes what the call holds of the state apart from the state's own tensors. */
  reset?(): void;
  free?(): void;
}

/** The calls of an artefact in its session on one target. A function is given by its position in the manifest. */
export interface Calls<Tensor extends StateTensor> {
  /** Set if `call` and `run` give promises. */
  readonly asynchronous?: true;
  call(position: number, inputs: readonly TypedArray[], sizes: Sizes): TypedArray[] | Promise<TypedArray[]>;
  /** If runs will have sizes of their own, `range` is all that may occur, and `sizes` the largest. */
  prepare(position: number, sizes: Sizes, state: State<Tensor>, range?: Iterable<Sizes>): PreparedCall;
  close(): void;
}

type GivenSizes = Record<string, number> | undefined;

function refuseClosed(what: string): never {
  throw new TracefuseError("closed", `${what} has been closed.`);
}

const closers = new WeakMap<object, () => void>();

/** Closes `model`, even if one of its functions has taken the name `close`. */
export const unload = (model: object): void => closers.get(model)?.();

/** The object that `load` gives: a method for each name among `functions`, and `close`. */
export function createModel<Tensor extends StateTensor>(
  functions: readonly FunctionManifest[],
  calls: Calls<Tensor> | undefined,
): object {
  const asynchronous = calls?.asynchronous;
  const open = (): Calls<Tensor> => calls ?? refuseClosed("The model");
  const stateNames = new Set(
    functions.flatMap(({ inputs, outputs }) => outputs.flatMap(({ carriesTo = -1 }) => inputs[carriesTo]?.name ?? [])),
  );
  /** By the handles that prepared calls show as `state`. */
  const states = new WeakMap<object, State<Tensor>>();
  const openCalls = new Set<() => void>();

  function select(name: string, sizes: Sizes): number {
    const position = selectVariant(functions, name, sizes);
    checkCounts(functions[position], sizes);
    return position;
  }

  function callMethod(declared: FunctionManifest, args: readonly unknown[]): unknown {
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (declared.growth) {
      throw new TracefuseError("unsupported", `${declared.name} has a cache that grows, so call it through prepare.`);
    }
    const { inputs, sizes } = bindArguments(declared, args);
    const position = select(declared.name, sizes);
    const { outputs, signature } = functions[position];
    const resultOf = (data: readonly TypedArray[]): unknown =>
      unflatten(
        signature.result,
        outputs.map((slot, i) => ({ dtype: slot.dtype, shape: shapeOf(slot, sizes), data: data[i] })),
      );
    const data = open().call(position, inputs, sizes);
    return Array.isArray(data) ? resultOf(data) : data.then(resultOf);
  }

  function sharedState(handle: StateHandle, name: string): State<Tensor> {
    const state = states.get(handle);
    if (!state) {
      const reason = `${name}.prepare: state must be the state of another prepared call of this model.`;
      throw new TracefuseError("invalid-argument", reason);
    }
    return state.users > 0 ? state : refuseClosed("Every call that shared this state");
  }

  function startCall(
    declared: FunctionManifest,
    given: GivenSizes,
    handle: StateHandle,
    state: State<Tensor>,
  ): PreparedCall {
    const prepareAt = (position: number, sizes: Sizes, range?: Iterable<Sizes>): PreparedCall => {
      // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
      OPTIONAL: if (functions[position].stages) {
        const reason = `${declared.name} cannot be prepared, since a prepared call has fixed buffers, and ${functions[position].stages?.[0].what} depends on data. Call it directly.`;
        throw new TracefuseError("unsupported", reason);
      }
      if (state.users > 0) state.checkSharing(functions[position], sizes);
      return open().prepare(position, sizes, state, range);
    };
    // biome-ignore lint/correctness/noUnusedLabels lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: if (declared.growth) {
      return prepareGrowing(declared, given, handle, state, prepareAt.bind(null, functions.indexOf(declared)));
    }
    const sizes = bindSizes(declared, given);
    return prepareAt(select(declared.name, sizes), sizes);
  }

  function prepare(declared: FunctionManifest, given?: GivenSizes, options: { state?: StateHandle } = {}) {
    checkOptionNames(options, ["state"]);
    const handle = options.state ?? {};
    const state = options.state ? sharedState(handle, declared.name) : new State<Tensor>(stateNames);
    let call: PreparedCall | undefined = startCall(declared, given, handle, state);
    // biome-ignore lint/suspicious/noConfusingLabels: scripts/build.js drops it from artefacts that do not need it.
    OPTIONAL: renewSeeds(declared, call);
    state.users++;
    states.set(handle, state);

    const current = (): PreparedCall => call ?? refuseClosed("The prepared call");
    function close(): void {
      if (!openCalls.delete(close)) return;
      current().free?.();
      state.leave();
      call = undefined;
      // A view would keep the whole memory alive.
      Object.assign(prepared, { inputs: {}, outputs: {} });
    }
    openCalls.add(close);
    const prepared = {
      inputs: call.inputs,
      outputs: call.outputs,
      state: handle,
      run: () => current().run(),
      ...(asynchronous && { run: async () => current().run(), readState: async () => current().readState?.() }),
      reset(): void {
        current().reset?.();
        state.reset();
        handle.length &&= 0;
      },
      close,
    };
    return prepared;
  }

  function close(): void {
    for (const closeCall of openCalls) closeCall();
    calls?.close();
    calls = undefined;
  }

  // The variants of a method take the same arguments, so any of them serves as `declared`.
  const methods = functions.map((declared) => {
    const method = asynchronous
      ? async (...args: unknown[]) => callMethod(declared, args)
      : (...args: unknown[]) => callMethod(declared, args);
    return [declared.name, Object.assign(method, { prepare: prepare.bind(null, declared) })];
  });
  const model = Object.fromEntries(methods);
  closers.set(model, close);
  return model.close ? model : Object.defineProperty(model, "close", { value: close });
}
