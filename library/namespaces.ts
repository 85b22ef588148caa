import { fail } from "../compiler/ir/location.ts";
import { isPlainObject } from "./core/arguments.ts";
import * as debugModule from "./debug/index.ts";
import * as laxModule from "./lax/index.ts";
import * as linalgModule from "./linalg/index.ts";
import * as nnModule from "./nn/index.ts";
import * as npModule from "./np/index.ts";
import * as optimModule from "./optim/index.ts";
import * as randomModule from "./random/index.ts";
import * as specialModule from "./special.ts";
import * as tfModule from "./tf/index.ts";

// The namespaces as users see them. A function that has no parameter for options must not ignore some that it is given.

type Member = (...args: unknown[]) => unknown;

const REDUCTIONS = [
  "sum",
  "prod",
  "mean",
  "var",
  "std",
  "max",
  "min",
  "argmax",
  "argmin",
  "all",
  "any",
  "logsumexp",
  "logmeanexp",
  "nansum",
  "nanprod",
  "nanmean",
  "nanvar",
  "nanstd",
  "nanmax",
  "nanmin",
  "nanargmax",
  "nanargmin",
  "cumsum",
  "cumprod",
  "nancumsum",
  "nancumprod",
  "countNonzero",
  "ptp",
  "average",
];

/** How many arguments the functions take that have several forms. Their `length` leaves out the rest parameter. */
const MOST_ARGUMENTS = new Map([
  ...REDUCTIONS.map((name) => [name, 3] as const),
  ["clip", 3],
  ["arange", 4],
  ["einsum", Infinity],
  ["meshgrid", Infinity],
]);

/** `f`, but it throws on options that it would not read. Other extras pass, since `list.map(np.exp)` brings some. */
function refusingStrayOptions(caller: string, f: Member, most: number): Member {
  const guarded: Member = (...args) => {
    for (let i = f.length; i < args.length; i++) {
      const arg = args[i];
      if (!isPlainObject(arg) || (i < most && !isPlainObject(args[i - 1]))) continue;
      const [name] = Object.keys(arg);
      if (name !== undefined) {
        fail("invalid-option", `${caller} takes no options as argument ${i + 1}, but got "${name}" there.`);
      }
    }
    return f(...args);
  };
  return Object.defineProperties(guarded, { name: { value: f.name }, length: { value: f.length } });
}

function publish<Module extends object>(namespace: string, module: Module): Module {
  const members = Object.entries(module).map(([name, member]) => {
    if (name === "fft" && namespace === "np") return [name, publish("np.fft", member)];
    if (typeof member !== "function") return [name, member];
    const most = Math.max(MOST_ARGUMENTS.get(name) ?? 0, member.length);
    return [name, refusingStrayOptions(`${namespace}.${name}`, member, most)];
  });
  return Object.freeze(Object.fromEntries(members));
}

export const np: typeof npModule = publish("np", npModule);
export const nn: typeof nnModule = publish("nn", nnModule);
export const lax: typeof laxModule = publish("lax", laxModule);
export const linalg: typeof linalgModule = publish("linalg", linalgModule);
export const special: typeof specialModule = publish("special", specialModule);
export const random: typeof randomModule = publish("random", randomModule);
export const tf: typeof tfModule = publish("tf", tfModule);
export const debug: typeof debugModule = publish("debug", debugModule);
// The arguments of `chain` are plain objects, but not options.
export const optim: typeof optimModule = Object.freeze({ ...publish("optim", optimModule), chain: optimModule.chain });
