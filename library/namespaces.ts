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

// The namespaces as users see them. A function that has no parameter for options must not ignore some that it is given.

type Member = (...args: unknown[]) => unknown;

const REDUCTIONS = ["sum", "prod", "mean", "var", "std", "max", "min", "argmax", "argmin", "all", "any", "logsumexp"];

/** How many arguments the functions take that have several forms. Their `length` leaves out the rest parameter. */
const MOST_ARGUMENTS = new Map([...REDUCTIONS.map((name) => [name, 3] as const), ["clip", 3], ["arange", 4]]);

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
export const debug: typeof debugModule = publish("debug", debugModule);
// The arguments of `chain` are plain objects, but not options.
export const optim: typeof optimModule = Object.freeze({ ...publish("optim", optimModule), chain: optimModule.chain });

export declare namespace np {
  export type ArangeArguments = npModule.ArangeArguments;
  export type ArangeOptions = npModule.ArangeOptions;
  export type ArgExtremeOptions = npModule.ArgExtremeOptions;
  export type ArrayData = npModule.ArrayData;
  export type ArrayOptions = npModule.ArrayOptions;
  export type AxesOptions = npModule.AxesOptions;
  export type AxisOptions = npModule.AxisOptions;
  export type ClipBounds = npModule.ClipBounds;
  export type ClipOptions = npModule.ClipOptions;
  export type CloseOptions = npModule.CloseOptions;
  export type ConcatenateOptions = npModule.ConcatenateOptions;
  export type DTypeOptions = npModule.DTypeOptions;
  export type DiagonalOptions = npModule.DiagonalOptions;
  export type ExtremeOptions = npModule.ExtremeOptions;
  export type EyeOptions = npModule.EyeOptions;
  export type LinspaceOptions = npModule.LinspaceOptions;
  export type MeanOptions = npModule.MeanOptions;
  export type PadOptions = npModule.PadOptions;
  export type PadWidth = npModule.PadWidth;
  export type ReduceOptions = npModule.ReduceOptions;
  export type RoundOptions = npModule.RoundOptions;
  export type SortOptions = npModule.SortOptions;
  export type StackOptions = npModule.StackOptions;
  export type SumOptions = npModule.SumOptions;
  export type TakeOptions = npModule.TakeOptions;
  export type TensordotOptions = npModule.TensordotOptions;
  export type TransposeOptions = npModule.TransposeOptions;
  export type VarianceOptions = npModule.VarianceOptions;
}

export declare namespace nn {
  export type AttentionOptions = nnModule.AttentionOptions;
  export type AvgPoolOptions = nnModule.AvgPoolOptions;
  export type GeluOptions = nnModule.GeluOptions;
  export type LayerNormOptions = nnModule.LayerNormOptions;
  export type OneHotOptions = nnModule.OneHotOptions;
  export type PoolOptions = nnModule.PoolOptions;
  export type SoftmaxOptions = nnModule.SoftmaxOptions;
  export type StandardizeOptions = nnModule.StandardizeOptions;
}

export declare namespace lax {
  export type ConvOptions = laxModule.ConvOptions;
  export type DotDimensionNumbers = laxModule.DotDimensionNumbers;
  export type DynamicIndexInDimOptions = laxModule.DynamicIndexInDimOptions;
  export type DynamicSliceInDimOptions = laxModule.DynamicSliceInDimOptions;
  export type DynamicSliceOptions = laxModule.DynamicSliceOptions;
  export type ScanOptions = laxModule.ScanOptions;
  export type SliceOptions = laxModule.SliceOptions;
  export type StartIndices = laxModule.StartIndices;
}

export declare namespace random {
  export type CategoricalOptions = randomModule.CategoricalOptions;
  export type ChoiceOptions = randomModule.ChoiceOptions;
  export type PermutationOptions = randomModule.PermutationOptions;
  export type SampleOptions = randomModule.SampleOptions;
  export type UniformOptions = randomModule.UniformOptions;
}

export declare namespace optim {
  export type AdamOptions = optimModule.AdamOptions;
  export type AdamwOptions = optimModule.AdamwOptions;
  export type ExponentialDecayOptions = optimModule.ExponentialDecayOptions;
  export type GradientTransformation = optimModule.GradientTransformation;
  export type OptState = optimModule.OptState;
  export type RmsOptions = optimModule.RmsOptions;
  export type RmspropOptions = optimModule.RmspropOptions;
  export type Scalar = optimModule.Scalar;
  export type Schedule = optimModule.Schedule;
  export type SgdOptions = optimModule.SgdOptions;
  export type TensorSchedule = optimModule.TensorSchedule;
  export type TransitionOptions = optimModule.TransitionOptions;
  export type WeightDecayOptions = optimModule.WeightDecayOptions;
}

export declare namespace special {
  export type LogsumexpOptions = specialModule.LogsumexpOptions;
}
