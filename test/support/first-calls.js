// Run with --expose-gc. It calls each function once, keeps the function, and prints what of that call is still alive.

import { checkpoint, customVjp, grad, jit, lax, nn, np, spec, vmap } from "../../dist/library/index.js";

const squares = (x) => x.mul(x).sum();
const total = (xs) => lax.scan((sum, x) => [sum.add(x), null], np.zeros([]), xs)[0];
const doubled = customVjp((x) => x.mul(2), { fwd: (x) => [doubled(x), x], bwd: (x, g) => [g.mul(x)] });
const inner = jit((x) => doubled(x).sum());

const FUNCTIONS = {
  jit: jit(squares),
  "a function of the library": jit(np.sin),
  "a large typed array": jit(squares),
  "a number": jit((x, scale) => x.mul(scale)),
  specs: jit(squares, { specs: [spec("float32", ["n"])] }),
  interpreter: jit(squares, { target: "interpreter" }),
  composite: jit((x) => nn.softmax(x)),
  grad: jit(grad(squares)),
  vmap: jit(vmap(np.tanh)),
  scan: jit(total),
  checkpoint: jit(checkpoint(squares)),
  "a custom rule": jit((x) => doubled(x)),
  "a custom rule and a number": jit((x, scale) => doubled(x.mul(scale))),
  "jit in jit": jit((x) => inner(x).add(1)),
  "jit in grad": grad(jit((x) => doubled(x).sum())),
  "an eager scan": total,
};

function callOnce(name, f) {
  const argument = name === "a large typed array" ? new Float32Array(4096) : np.array([1, 2, 3]);
  const caller = { handle: () => f(argument, ...(name.includes("number") ? [2] : [])) };
  caller.handle();
  return Object.entries({ argument, caller }).map(([part, object]) => [`${name}: ${part}`, new WeakRef(object)]);
}

const kept = np.array([1]);
const watched = [["kept on purpose", new WeakRef(kept)], ...Object.entries(FUNCTIONS).flatMap((f) => callOnce(...f))];
// A weak reference holds its object until the running job ends.
await new Promise((resolve) => setTimeout(resolve));
globalThis.gc();
console.log(JSON.stringify(watched.flatMap(([name, reference]) => (reference.deref() ? name : []))));
for (const [name, f] of Object.entries(FUNCTIONS)) callOnce(name, f);
kept.dispose();
