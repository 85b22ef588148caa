import "./install.ts";

import { fail } from "../compiler/ir/location.ts";
import { isPlainObject } from "./core/arguments.ts";
import * as debugModule from "./debug/index.ts";
import * as imageModule from "./image/index.ts";
import * as laxModule from "./lax/index.ts";
import * as linalgModule from "./linalg/index.ts";
import * as nnModule from "./nn/index.ts";
import * as npModule from "./np/index.ts";
import * as reductions from "./np/reductions/basic.ts";
import * as nanReductions from "./np/reductions/skipping-nan.ts";
import * as opsModule from "./ops.ts";
import * as optimModule from "./optim/index.ts";
import { publicCall } from "./public-calls/call.ts";
import { withNamedOptions } from "./public-calls/positional.ts";
import { SIGNATURES } from "./public-calls/signatures.ts";
import * as randomModule from "./random/index.ts";
import * as signalModule from "./signal/index.ts";
import * as specialModule from "./special.ts";
import * as tfModule from "./tf/index.ts";

// Builds the namespaces that users import (`np`, `nn`, …) by wrapping each function of the corresponding module. The
// wrapper accepts options by position, as `public-calls/signatures.ts` lists them, and rejects options that the
// function would ignore.

type Member = (...args: unknown[]) => unknown;

/** The number of arguments that each function with a rest parameter takes, since its `length` does not tell. */
type Arities<Module> = { readonly [Name in keyof Module]?: number };

/**
 * Wraps `f` for users. The wrapper throws on an options object after the first `arity` arguments. It ignores other
 * extra arguments, since `list.map(np.exp)` passes some.
 */
function publicFunction(caller: string, f: Member, arity: number): Member {
  const signature = SIGNATURES.get(caller);
  const guarded: Member = (...given) => {
    const args = signature ? withNamedOptions(caller, signature, given) : given;
    for (let i = arity; i < args.length; i++) {
      const arg = args[i];
      if (!isPlainObject(arg)) continue;
      const [name] = Object.keys(arg);
      if (name !== undefined) {
        fail("invalid-option", `${caller} takes no options as argument ${i + 1}, but got "${name}" there.`);
      }
    }
    return publicCall(f, ...args);
  };
  return Object.defineProperties(guarded, { name: { value: f.name }, length: { value: f.length } });
}

function publish<Module extends object>(namespace: string, module: Module, arities: Arities<Module> = {}): Module {
  const members = Object.entries(module).map(([name, member]) => {
    const caller = `${namespace}.${name}`;
    if (Object(member) !== member) return [name, member];
    if (typeof member !== "function") return [name, publish(caller, member)];
    return [name, publicFunction(caller, member, arities[name as keyof Module] ?? member.length)];
  });
  return Object.freeze(Object.fromEntries(members));
}

/** The arity of a reduction: a tensor, an optional axis, and options. */
const REDUCTION = 3;
const reductionsIn = (...modules: object[]) =>
  Object.fromEntries(modules.flatMap(Object.keys).map((name) => [name, REDUCTION]));

export const np: typeof npModule = publish("np", npModule, {
  ...reductionsIn(reductions, nanReductions),
  average: REDUCTION,
  countNonzero: REDUCTION,
  cumprod: REDUCTION,
  cumsum: REDUCTION,
  nancumprod: REDUCTION,
  nancumsum: REDUCTION,
  ptp: REDUCTION,
  clip: 3,
  arange: 4,
  einsum: Infinity,
  meshgrid: Infinity,
});
export const nn: typeof nnModule = publish("nn", nnModule, { logmeanexp: REDUCTION, logsumexp: REDUCTION });
export const lax: typeof laxModule = publish("lax", laxModule, { cond: Infinity, switch: Infinity });
export const linalg: typeof linalgModule = publish("linalg", linalgModule);
export const special: typeof specialModule = publish("special", specialModule, { logsumexp: REDUCTION });
export const random: typeof randomModule = publish("random", randomModule);
export const optim: typeof optimModule = publish("optim", optimModule, { chain: Infinity });
export const image: typeof imageModule = publish("image", imageModule);
export const signal: typeof signalModule = publish("signal", signalModule);
export const ops: typeof opsModule = publish("ops", opsModule);
export const tf: typeof tfModule = publish("tf", tfModule);
export const debug: typeof debugModule = publish("debug", debugModule);
