// The entry of `tracefuse/ort`: ONNX Runtime's JavaScript API, on tracefuse. scripts/build.js makes its form for `require`.

import * as common from "onnxruntime-common";
import { install } from "./backend.ts";

export * from "onnxruntime-common";

/** ONNX Runtime's `env`, with tracefuse's own settings. */
export interface OrtEnv extends common.Env {
  readonly tracefuse: {
    /** `false` turns the cache of compiled code off. In Node, a string is its folder. */
    cache?: boolean | string;
    /** Set for the same bits at every run: new sessions leave out relaxed SIMD, and are not tuned on a GPU. */
    deterministic?: boolean;
  };
}

/** Makes sessions from a model's bytes, path or URL. */
export const InferenceSession = install(common) as common.InferenceSessionFactory & {
  create(url: URL, options?: InferenceSession.SessionOptions): Promise<InferenceSession>;
};

/** A compiled model. */
export type InferenceSession = common.InferenceSession;

export declare namespace InferenceSession {
  type SessionOptions = common.InferenceSession.SessionOptions;
  type RunOptions = common.InferenceSession.RunOptions;
  type FeedsType = common.InferenceSession.FeedsType;
  type FetchesType = common.InferenceSession.FetchesType;
  type ReturnType = common.InferenceSession.ReturnType;
  type OnnxValueMapType = common.InferenceSession.OnnxValueMapType;
  type NullableOnnxValueMapType = common.InferenceSession.NullableOnnxValueMapType;
  type ValueMetadata = common.InferenceSession.ValueMetadata;
  type TensorValueMetadata = common.InferenceSession.TensorValueMetadata;
  type ExecutionProviderConfig = common.InferenceSession.ExecutionProviderConfig;
}

/** The settings that all sessions share. */
export const env = common.env as OrtEnv;

/** Resolves when the heavy kernels that sessions have run so far on WebGPU use their fastest schedules. */
export const tuneWebGpu = async (): Promise<void> => (await import("./session.ts")).tuneWebGpu();

const ort: Omit<typeof common, "InferenceSession" | "env"> & {
  InferenceSession: typeof InferenceSession;
  env: OrtEnv;
  tuneWebGpu: typeof tuneWebGpu;
} = { ...common, InferenceSession, env, tuneWebGpu };

export default ort;
