import { jit } from "tracefuse";
import { everyOpOnGpu } from "./gpu.js";

/** Every target of `jit` that can run here. */
export const targets = ["interpreter", "wasm", ...(everyOpOnGpu ? ["webgpu"] : [])];

/** Every way to run a function: `[name, prepare]`, where `prepare(f)` gives the function to call. */
export const modes = [["eager", (f) => f], ...targets.map((target) => [target, (f) => jit(f, { target })])];
