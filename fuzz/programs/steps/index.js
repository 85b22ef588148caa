import { CONTROL } from "./control.js";
import { ELEMENTWISE } from "./elementwise.js";
import { INDEXING } from "./indexing.js";
import { LAYOUT } from "./layout.js";
import { PRODUCTS } from "./products.js";
import { REDUCTIONS } from "./reductions.js";
import { TRANSFORMATIONS } from "./transformations.js";

// A kind of step is a function `(s, a) => step`, where `s` is the `BodyBuilder` and `a` is the slot to work on. The step
// is traced several times, with symbolic and with static sizes. So the function must make all of its random choices at
// once, and the step must read a symbolic size only from the tensors that it is called with.
const KINDS = { ...ELEMENTWISE, ...LAYOUT, ...INDEXING, ...REDUCTIONS, ...PRODUCTS, ...CONTROL, ...TRANSFORMATIONS };

const WEIGHTS = {
  arithmetic: 10,
  unary: 4,
  binary: 3,
  smooth: 4,
  convert: 4,
  select: 2,
  transpose: 2,
  reshape: 3,
  slice: 3,
  pad: 2,
  reduce: 5,
  scatter: 2,
  matmul: 3,
  convolve: 2,
  grad: 4,
  vmap: 3,
  scan: 2,
};

/** `[name, plan]` for each kind, as many times as its weight. */
export const STEPS = Object.entries(KINDS).flatMap((entry) => new Array(WEIGHTS[entry[0]] ?? 1).fill(entry));
