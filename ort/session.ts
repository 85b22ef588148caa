import type { InferenceSession, InferenceSessionHandler, SessionHandler, Tensor } from "onnxruntime-common";
import { TracefuseError } from "../runtime/errors.ts";
import { freshSeed } from "../runtime/seed.ts";
import { Storage } from "../runtime/storage.ts";
import { checkedFeeds, type Feed } from "./feeds.ts";
import type { OrtEnv } from "./index.ts";
import {
  type ModelCompiler,
  type ModelPorts,
  type ModelSource,
  type Port,
  type Variant,
  WeightsLost,
} from "./model-compiler.ts";
import { openCompiler } from "./open-compiler.ts";
import {
  checkSupported,
  fixedSizesOf,
  type ProviderChoice,
  providersOf,
  requestedThreads,
  type SessionOptions,
  showsWarnings,
  staysOnGpu,
} from "./options.ts";
import { sharedDevice } from "./providers/device.ts";
import type { Destination, Executable, Outputs, Provider } from "./providers/provider.ts";
import { usableThreads } from "./providers/threads.ts";
import { WasmProvider } from "./providers/wasm.ts";
import { GpuProvider } from "./providers/webgpu.ts";
import { readSource } from "./source.ts";
import type { TensorClass } from "./tensors.ts";
import { bindSizes } from "./variants.ts";

export { tuneWebGpu } from "../runtime/gpu/tuning/queue.ts";

/** The class and the settings of the build of onnxruntime-common that a session was made through. */
export interface Host {
  readonly Tensor: TensorClass;
  readonly env: OrtEnv;
}

// A model that is compiled for each value of an input would otherwise fill memory. The least recently used goes first.
const MOST_VARIANTS = 64;

interface LoadedVariant extends Pick<Variant, "inputs" | "conditions" | "takesSeed"> {
  readonly executable: Executable;
}

/** A variant that serves a run, and the named sizes of that run. */
interface Match {
  readonly variant: LoadedVariant;
  readonly sizes: Map<string, number>;
}

/** The variants of one model, on one provider. */
class CompiledModel {
  readonly #compiler: ModelCompiler;
  readonly #provider: Provider;
  /** The most recently used comes first. */
  readonly #variants: LoadedVariant[] = [];

  constructor(compiler: ModelCompiler, provider: Provider) {
    this.#compiler = compiler;
    this.#provider = provider;
  }

  /** Compiles for a run with `feeds`, or for the usual runs. */
  async compile(feeds?: readonly Feed[]): Promise<void> {
    const variants = await this.#compiler.compile(feeds?.map((feed) => feed.toRequest()));
    let executables: Executable[];
    try {
      executables = await this.#provider.load(variants, this.#compiler);
    } catch (error) {
      if (error instanceof WeightsLost) return this.compile(feeds);
      throw error;
    }
    this.#variants.unshift(
      ...variants.map(({ inputs, conditions, takesSeed }, i) => ({
        inputs,
        conditions,
        takesSeed,
        executable: executables[i],
      })),
    );
    for (const { executable } of this.#variants.splice(Math.max(MOST_VARIANTS, variants.length))) executable.release();
  }

  /** A variant for `feeds`, if one can run at once. */
  ready(feeds: readonly Feed[]): Match | undefined {
    return this.#provider.isReady ? this.#find(feeds) : undefined;
  }

  #find(feeds: readonly Feed[]): Match | undefined {
    for (const [position, variant] of this.#variants.entries()) {
      const sizes = bindSizes(variant, feeds);
      if (!sizes) continue;
      if (position > 0) this.#variants.unshift(...this.#variants.splice(position, 1));
      return { variant, sizes };
    }
    return undefined;
  }

  /** A variant for `feeds`, which is compiled if need be. */
  async obtain(feeds: readonly Feed[]): Promise<Match> {
    await this.#provider.getReady();
    let match = this.#find(feeds);
    if (match) return match;
    await this.#provider.readBack(feeds);
    match = this.#find(feeds);
    if (match) return match;
    await this.compile(feeds);
    match = this.#find(feeds);
    if (match) return match;
    throw new Error("The compiler gave no variant that serves these inputs.");
  }

  close(): void {
    for (const { executable } of this.#variants.splice(0)) executable.release();
    this.#provider.close();
    this.#compiler.close();
  }
}

/** Frees the threads, files and buffers of a session that is dropped without `release`. */
const dropped = new FinalizationRegistry<CompiledModel>((model) => model.close());

const metadataOf = ({ name, dtype, shape = [] }: Port): InferenceSession.ValueMetadata => ({
  name,
  isTensor: true,
  type: dtype as Tensor.Type,
  shape: [...shape],
});

function checkNotTerminated({ terminate }: InferenceSession.RunOptions): void {
  if (terminate) throw new TracefuseError("aborted", "The run was stopped, since its option terminate is set.");
}

/** What onnxruntime-common's `InferenceSession` calls, once it has checked the form of the arguments. */
class Session implements InferenceSessionHandler {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly inputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly outputMetadata: readonly InferenceSession.ValueMetadata[];
  readonly #ports: ModelPorts;
  readonly #staysOnGpu: readonly boolean[];
  /** `undefined` once it has been released. */
  #model: CompiledModel | undefined;
  /** The end of the last run that has not finished, if there is one. It never rejects. */
  #queue: Promise<void> | undefined;

  constructor(model: CompiledModel, ports: ModelPorts, options: SessionOptions) {
    this.inputNames = ports.inputs.map(({ name }) => name);
    this.outputNames = ports.outputs.map(({ name }) => name);
    this.inputMetadata = ports.inputs.map(metadataOf);
    this.outputMetadata = ports.outputs.map(metadataOf);
    this.#ports = ports;
    this.#staysOnGpu = staysOnGpu(options, ports.outputs);
    this.#model = model;
    dropped.register(this, model, this);
  }

  async run(
    given: SessionHandler.FeedsType,
    fetches: SessionHandler.FetchesType,
    options: InferenceSession.RunOptions,
  ): Promise<SessionHandler.ReturnType> {
    const model = this.#model;
    if (!model) throw new TracefuseError("closed", "This session has been released.");
    checkNotTerminated(options);
    const destinations = this.outputNames.map((name, i): Destination => {
      if (!Object.hasOwn(fetches, name)) return undefined;
      return fetches[name] ?? (this.#staysOnGpu[i] ? "gpu-buffer" : "cpu");
    });
    const feeds = checkedFeeds(this.#ports, given);
    const execute = ({ variant, sizes }: Match): Outputs | Promise<Outputs> => {
      checkNotTerminated(options);
      const seed = variant.takesSeed ? new Storage("int32", 1, freshSeed()) : undefined;
      return variant.executable.run({ feeds, seed, sizes, outputNames: this.outputNames, destinations });
    };
    try {
      // A run that need not wait reads the caller's arrays where they are.
      const match = this.#queue ? undefined : model.ready(feeds);
      if (!match) for (const feed of feeds) feed.snapshot();
      const started = match ? execute(match) : this.#afterQueue(model, feeds, options).then(execute);
      const outputs = started instanceof Promise ? await this.#enqueue(started) : started;
      return Object.fromEntries(this.outputNames.flatMap((name, i) => (outputs[i] ? [[name, outputs[i]]] : [])));
    } finally {
      for (const feed of feeds) feed.release();
    }
  }

  async #afterQueue(
    model: CompiledModel,
    feeds: readonly Feed[],
    options: InferenceSession.RunOptions,
  ): Promise<Match> {
    await this.#queue;
    checkNotTerminated(options);
    return model.obtain(feeds);
  }

  /** Makes later runs wait for `work`. */
  #enqueue<T>(work: Promise<T>): Promise<T> {
    const settle = (): void => {
      if (this.#queue === end) this.#queue = undefined;
    };
    const end: Promise<void> = work.then(settle, settle);
    this.#queue = end;
    return work;
  }

  /** The runs that have been asked for finish first. */
  async dispose(): Promise<void> {
    const model = this.#model;
    this.#model = undefined;
    dropped.unregister(this);
    await this.#queue;
    model?.close();
  }

  startProfiling(): void {}

  endProfiling(): void {}
}

async function openProvider({ target, device }: ProviderChoice, threads: number, host: Host): Promise<Provider> {
  if (target === "wasm") return new WasmProvider(await usableThreads(threads), host.Tensor);
  return new GpuProvider(device ?? (await sharedDevice(host.env)), host.Tensor);
}

async function createOn(choice: ProviderChoice, source: ModelSource, options: SessionOptions, host: Host) {
  const { env } = host;
  const fixedSizes = fixedSizesOf(options);
  const provider = await openProvider(choice, requestedThreads(options, env), host);
  const settings = {
    target: choice.target,
    threads: provider.threads,
    device: provider.capabilities,
    deterministic: Boolean(env.tracefuse.deterministic) || env.wasm.simd === "fixed",
    fixedSizes,
  };
  const compiler = await openCompiler(source, settings, env);
  const model = new CompiledModel(compiler, provider);
  try {
    const ports = await compiler.ports();
    await model.compile();
    return new Session(model, ports, options);
  } catch (error) {
    model.close();
    throw error;
  }
}

/** A session on the first of the providers in `options` that can run the model. */
export async function createSession(
  model: string | Uint8Array,
  options: SessionOptions,
  host: Host,
): Promise<InferenceSessionHandler> {
  checkSupported(options);
  const choices = providersOf(options);
  const source = await readSource(model, options.externalData);
  let passedOver: TracefuseError | undefined;
  for (const choice of choices) {
    try {
      const session = await createOn(choice, source, options, host);
      if (passedOver && showsWarnings(options, host.env)) {
        console.warn(
          `tracefuse: this session runs on ${choice.target}, not on ${choices[0].target}. ${passedOver.reason}`,
        );
      }
      return session;
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
      passedOver = error;
    }
  }
  throw passedOver;
}
