import { jit } from "tracefuse";

/** Every target of `jit`. */
export const targets = ["interpreter", "wasm"];

/** Every way to run a function: `[name, prepare]`, where `prepare(f)` gives the function to call. */
export const modes = [["eager", (f) => f], ...targets.map((target) => [target, (f) => jit(f, { target })])];
