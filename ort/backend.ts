import type * as common from "onnxruntime-common";
import type { OrtEnv } from "./index.ts";
import type { SessionOptions } from "./options.ts";

// Registers tracefuse as a backend of onnxruntime-common, the package that defines ONNX Runtime's JavaScript API.

/** One build of onnxruntime-common. Its CommonJS and ES builds each have their own classes, `env` and backends. */
export type CommonApi = Pick<typeof common, "InferenceSession" | "Tensor" | "env" | "registerBackend">;

// ONNX Runtime may be loaded too, and share this onnxruntime-common. So that each package runs its own engine, our
// sessions ask for a backend with its own name. We must not register "wasm", "cpu" or "webgpu": the first backend to
// take a name keeps it, whatever its priority.
const OWN_NAME = "tracefuse";

/** The only execution provider that onnxruntime-common sees. It wraps the list that the caller asked for. */
interface OwnProvider {
  readonly name: typeof OWN_NAME;
  readonly requested: SessionOptions["executionProviders"];
}

function register({ registerBackend, Tensor, env }: CommonApi): void {
  const backend: common.Backend = {
    async init() {},
    async createInferenceSessionHandler(model, options = {}) {
      // The entries for `import` and for `require` share this module, and so their threads and their tensors.
      const { createSession } = await import("./session.ts");
      const [first] = (options.executionProviders ?? []) as OwnProvider[];
      const executionProviders = first?.name === OWN_NAME ? first.requested : options.executionProviders;
      return createSession(model, { ...options, executionProviders }, { Tensor, env: env as OrtEnv });
    },
  };
  try {
    // The priority is below ONNX Runtime's, so a session that names no provider is ours only if ONNX Runtime is absent.
    registerBackend(OWN_NAME, backend, 0);
  } catch {
    // Another copy of this package has registered the name, and will serve this copy too.
  }
}

function withOwnProvider(options: unknown): unknown {
  // onnxruntime-common refuses these itself.
  if (options !== undefined && (typeof options !== "object" || options === null)) return options;
  const provider: OwnProvider = { name: OWN_NAME, requested: (options as SessionOptions)?.executionProviders };
  return { ...options, executionProviders: [provider] };
}

/** Registers the backend with `api`, and returns the entry's `InferenceSession`. */
export function install(api: CommonApi): unknown {
  register(api);
  api.env.tracefuse ??= {};
  const Base = api.InferenceSession as unknown as (new () => object) & { create(...args: unknown[]): unknown };

  class InferenceSession extends Base {
    static override [Symbol.hasInstance] = (value: unknown): boolean => value instanceof Base;

    /** The model may be followed by an offset and a length. */
    static override create(model: unknown, ...rest: unknown[]): unknown {
      const range = rest.slice(0, 2).filter((argument) => typeof argument === "number");
      const options = range.length === 1 ? (rest[1] ?? rest[2]) : rest[range.length];
      if (range.length === 1) range.push((model as ArrayBuffer).byteLength - range[0]);
      return Base.create(model instanceof URL ? model.href : model, ...range, withOwnProvider(options));
    }
  }
  return InferenceSession;
}
