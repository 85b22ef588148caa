import { np, type Tensor } from "../../library/index.ts";

/** Where and how a workload is compiled. */
export interface Setting {
  readonly target: "wasm" | "webgpu";
  readonly deterministic?: boolean;
}

/** A workload with its arguments in place. */
export interface Runner {
  /** Queues one call. The caller disposes of the result. */
  run(): Tensor;
  dispose(): void;
}

export interface Workload {
  readonly name: string;
  readonly sizes: string;
  /** The work of one call, in the unit whose rate is shown. */
  readonly work: { readonly amount: number; readonly unit: "GFLOP" | "GB" | "tokens" };
  /** Set if each result is read before the next call, as a decoder's are. */
  readonly readsEachResult?: boolean;
  start(setting: Setting): Runner;
}

/** Returns a generator of tensors for `target`, with values between `-scale` and `scale`. The seed is fixed. */
export function randomSource({ target }: Setting): (shape: number[], scale?: number) => Tensor {
  let state = 1;
  return (shape, scale = 1) => {
    const data = new Float32Array(shape.reduce((a, b) => a * b));
    for (let i = 0; i < data.length; i++) {
      state = (Math.imul(state, 1664525) + 1013904223) | 0;
      data[i] = (state / 2 ** 31) * scale;
    }
    const tensor = np.array(data, { shape });
    return target === "webgpu" ? tensor.to("webgpu") : tensor;
  };
}
