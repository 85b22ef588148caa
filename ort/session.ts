import type { InferenceSession, InferenceSessionHandler, SessionHandler, Tensor } from "onnxruntime-common";
import { TracefuseError } from "../runtime/errors.ts";
import type { ModelPort } from "../runtime/manifest.ts";
import { freshSeed } from "../runtime/seed.ts";
import { Storage } from "../runtime/storage.ts";
import { CompiledModel, type Match } from "./compiled-model.ts";
import { checkedFeeds, type Feed } from "./feeds.ts";
import type { OrtEnv } from "./index.ts";
import type { ModelPorts, ModelSource } from "./model-compiler.ts";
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
import type { Destination, Outputs, Provider } from "./providers/provider.ts";
import { usableThreads } from "./providers/threads.ts";
import { WasmProvider } from "./providers/wasm.ts";
import { GpuProvider } from "./providers/webgpu.ts";
import { readSource } from "./source.ts";
import type { TensorClass } from "./tensors.ts";

export { tuneWebGpu } from "../runtime/gpu/tuning/queue.ts";

/** The class and the settings of the build of onnxruntime-common that a session was made through. */
export interface CommonBuild {
  readonly Tensor: TensorClass;
  readonly env: OrtEnv;
}

/** Frees the threads, files and buffers of a session that is dropped without `release`. */
const dropped = new FinalizationRegistry<CompiledModel>((model) => model.close());

const metadataOf = ({ name, dtype, shape = [] }: ModelPort): InferenceSession.ValueMetadata => ({
  name,
  isTensor: true,
  type: dtype as Tensor.Type,
  shape: [...shape],
});

function checkNotTerminated({ terminate }: InferenceSession.RunOptions): void {
  if (terminate) throw new TracefuseError("aborted", "The run was stopped, since its option terminate is set.");
}

/** The handler behind an `InferenceSession`. onnxruntime-common calls it after checking the form of the arguments. */
class OrtSession implements InferenceSessionHandler {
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
      return variant.runner.run({ feeds, seed, sizes, outputNames: this.outputNames, destinations });
    };
    try {
      // A run that starts at once reads the caller's arrays in place. One that has to wait copies them.
      const match = this.#queue ? undefined : model.findReady(feeds);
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
    return model.findOrCompile(feeds);
  }

  /** Makes later runs wait for `work`. */
  #enqueue<T>(work: Promise<T>): Promise<T> {
    const clearQueue = (): void => {
      if (this.#queue === end) this.#queue = undefined;
    };
    const end: Promise<void> = work.then(clearQueue, clearQueue);
    this.#queue = end;
    return work;
  }

  /** Runs that have already been requested finish first. */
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

async function openProvider(
  { target, device }: ProviderChoice,
  threads: number,
  common: CommonBuild,
): Promise<Provider> {
  if (target === "wasm") return new WasmProvider(await usableThreads(threads), common.Tensor);
  return new GpuProvider(device ?? (await sharedDevice(common.env)), common.Tensor);
}

async function createOn(choice: ProviderChoice, source: ModelSource, options: SessionOptions, common: CommonBuild) {
  const { env } = common;
  const fixedSizes = fixedSizesOf(options);
  const provider = await openProvider(choice, requestedThreads(options, env), common);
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
    return new OrtSession(model, ports, options);
  } catch (error) {
    model.close();
    throw error;
  }
}

/** A session on the first of the providers in `options` that can run the model. */
export async function createSession(
  model: string | Uint8Array,
  options: SessionOptions,
  common: CommonBuild,
): Promise<InferenceSessionHandler> {
  checkSupported(options);
  const choices = providersOf(options);
  const source = await readSource(model, options.externalData);
  let lastFailure: TracefuseError | undefined;
  for (const choice of choices) {
    try {
      const session = await createOn(choice, source, options, common);
      if (lastFailure && showsWarnings(options, common.env)) {
        console.warn(
          `tracefuse: this session runs on ${choice.target}, not on ${choices[0].target}. ${lastFailure.reason}`,
        );
      }
      return session;
    } catch (error) {
      if (!(error instanceof TracefuseError)) throw error;
      lastFailure = error;
    }
  }
  throw lastFailure;
}
