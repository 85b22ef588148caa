import { jit, np, special, trace } from "tracefuse";
import { expect, test } from "vitest";
import { withWasm } from "../../compiler/codegen-wasm/module.ts";
import { programOf } from "../../compiler/pipeline.ts";

const FUNCTIONS = [
  np.sin,
  np.cos,
  np.exp,
  np.expm1,
  np.log,
  np.log1p,
  np.tanh,
  special.erf,
  (x) => np.power(x, 1.3),
  (x) => np.power(1.3, x),
];
const VALUES = [0, -0, 0.3, -0.7, 2.5, 1e-30, 88, -1e9, 3e30, Infinity, Number.NaN];

// The large tensor keeps the busiest kernels, which spell their functions out, for itself.
const busy = (y) => Array.from({ length: 100 }).reduce((z, _, i) => np.tanh(np.cos(z).add(i)), y);
const all = (x) => FUNCTIONS.map((f) => f(x));
const textOf = (f, args) => withWasm([programOf(trace(f, args), { target: "wasm" })], ({ module }) => module.text());

test.each(["float32", "float64"])(
  "a large program calls one copy of a math function of %s, for the same bits",
  (dtype) => {
    const x = np.array(VALUES, { dtype });
    const y = np.ones([12]);
    const large = (a, b) => [all(a), busy(b)];
    expect(textOf(large, [x, y]).includes("call $expm1_")).toBe(true);
    expect(textOf(all, [x]).includes("call $expm1_")).toBe(false);
    const [shared] = jit(large)(x, y);
    expect(shared.map((result) => result.toArray())).toEqual(jit(all)(x).map((result) => result.toArray()));
    expect(shared[0].toArray()[2]).toBeCloseTo(Math.sin(0.3), 6);
  },
);
