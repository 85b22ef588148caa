import "./install.ts";

import { fail } from "../compiler/ir/location.ts";
import { isPlainObject } from "./core/arguments.ts";
import * as debugModule from "./debug/index.ts";
import * as laxModule from "./lax/index.ts";
import * as linalgModule from "./linalg/index.ts";
import * as nnModule from "./nn/index.ts";
import * as npModule from "./np/index.ts";
import * as reductions from "./np/reductions/basic.ts";
import * as nanReductions from "./np/reductions/skipping-nan.ts";
import * as optimModule from "./optim/index.ts";
import { publicCall } from "./public-calls/call.ts";
import { withNamedOptions } from "./public-calls/positional.ts";
import { SIGNATURES } from "./public-calls/signatures.ts";
import * as randomModule from "./random/index.ts";
import * as specialModule from "./special.ts";
import * as tfModule from "./tf/index.ts";

// The namespaces as users see them. A function takes options by position as `public-calls/signatures.ts` says, and one that
// has no parameter for options must not ignore some that it is given.

type Member = (...args: unknown[]) => unknown;

/** How many arguments each function with a rest parameter takes, which its `length` does not say. */
type Arities<Module> = { readonly [Name in keyof Module]?: number };

/** `f` with its optional arguments, but it throws on options after its `arity` arguments. Other extras pass, since `list.map(np.exp)` brings some. */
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

/** A reduction takes a tensor, perhaps an axis, and options. */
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
export const tf: typeof tfModule = publish("tf", tfModule);
export const debug: typeof debugModule = publish("debug", debugModule);
