import type { Dim } from "../compiler/ir/dim.ts";
import { fail } from "../compiler/ir/location.ts";
import { checkOptions, isPlainObject, type NoOptions } from "./core/arguments.ts";
import type { Tensor, TensorLike } from "./core/tensor.ts";
import type { TensorMethods } from "./core/tensor-methods.ts";
import { download, moveTo } from "./execution/transfer.ts";
import { addAt, applyUpdate, multiplyAt } from "./indexing/at.ts";
import { get, getWithOptions } from "./indexing/get.ts";
import * as np from "./np/index.ts";
import { publicCall } from "./public-calls/call.ts";
import { withNamedOptions } from "./public-calls/positional.ts";
import { signatureOfMethod } from "./public-calls/signatures.ts";

/**
 * Throws if a method that has no options is given some. Other extra arguments are ignored, as they are for functions.
 */
function refuseOptions(method: string, options: unknown): void {
  if (isPlainObject(options)) checkOptions(`The method ${method}`, options, []);
}

const unary = (name: string, f: (x: Tensor) => Tensor) =>
  function (this: Tensor, options?: NoOptions): Tensor {
    refuseOptions(name, options);
    return publicCall(f, this);
  };

const binary = <Y = TensorLike>(name: string, f: (x: Tensor, y: Y) => Tensor) =>
  function (this: Tensor, y: Y, options?: NoOptions): Tensor {
    refuseOptions(name, options);
    return publicCall(f, this, y);
  };

/** Creates a method that forwards all of its arguments to `f`, and takes the same positional options as `f`. */
function forwarding<Args extends unknown[], Result>(name: string, f: (x: Tensor, ...args: Args) => Result) {
  const caller = `The method ${name}`;
  const signature = signatureOfMethod(name);
  return function (this: Tensor, ...given: Args): Result {
    const args = signature ? withNamedOptions(caller, signature, [this, ...given]) : [this, ...given];
    refuseOptions(name, args[signature ? signature.required + 1 : f.length]);
    return publicCall(f, ...(args as [Tensor, ...Args]));
  };
}

/** The methods that `install.ts` attaches to `Tensor`. Their doc comments are in `core/tensor-methods.ts`. */
export const METHODS: TensorMethods & ThisType<Tensor> = {
  add: binary("add", np.add),
  sub: binary("sub", np.subtract),
  mul: binary("mul", np.multiply),
  div: binary("div", np.divide),
  pow: binary("pow", np.power),
  mod: binary("mod", np.remainder),
  floorDiv: binary("floorDiv", np.floorDivide),
  matmul: binary("matmul", np.matmul),
  dot: forwarding("dot", np.dot),
  equal: binary("equal", np.equal),
  notEqual: binary("notEqual", np.notEqual),
  less: binary("less", np.less),
  lessEqual: binary("lessEqual", np.lessEqual),
  greater: binary("greater", np.greater),
  greaterEqual: binary("greaterEqual", np.greaterEqual),
  and: binary("and", np.bitwiseAnd),
  or: binary("or", np.bitwiseOr),
  xor: binary("xor", np.bitwiseXor),
  not: unary("not", np.invert),

  neg: unary("neg", np.negative),
  abs: unary("abs", np.abs),
  sign: unary("sign", np.sign),
  square: unary("square", np.square),
  sqrt: unary("sqrt", np.sqrt),
  reciprocal: unary("reciprocal", np.reciprocal),
  exp: unary("exp", np.exp),
  expm1: unary("expm1", np.expm1),
  log: unary("log", np.log),
  log1p: unary("log1p", np.log1p),
  sin: unary("sin", np.sin),
  cos: unary("cos", np.cos),
  tan: unary("tan", np.tan),
  tanh: unary("tanh", np.tanh),
  floor: unary("floor", np.floor),
  ceil: unary("ceil", np.ceil),
  conj: unary("conj", np.conj),

  sum: forwarding("sum", np.sum),
  prod: forwarding("prod", np.prod),
  mean: forwarding("mean", np.mean),
  var: forwarding("var", np.var),
  std: forwarding("std", np.std),
  max: forwarding("max", np.max),
  min: forwarding("min", np.min),
  argmax: forwarding("argmax", np.argmax),
  argmin: forwarding("argmin", np.argmin),
  all: forwarding("all", np.all),
  any: forwarding("any", np.any),
  ptp: forwarding("ptp", np.ptp),
  cumsum: forwarding("cumsum", np.cumsum),
  cumprod: forwarding("cumprod", np.cumprod),
  trace: forwarding("trace", np.trace),

  sort: forwarding("sort", np.sort),
  argsort: forwarding("argsort", np.argsort),
  argpartition: forwarding("argpartition", np.argpartition),
  searchsorted: forwarding("searchsorted", np.searchsorted),
  nonzero: forwarding("nonzero", np.nonzero),

  astype: binary("astype", np.astype),
  round: forwarding("round", np.round),
  clip(...bounds) {
    refuseOptions("clip", bounds.at(2));
    return publicCall(np.clip, this, ...bounds);
  },

  reshape(...shape) {
    return publicCall(np.reshape, this, (shape.length === 1 ? shape[0] : shape) as Dim | Dim[]);
  },
  transpose(...axes) {
    return publicCall(np.transpose, this, (axes.length > 1 ? axes : axes[0]) as number[] | undefined);
  },
  get T() {
    return publicCall(np.transpose, this);
  },
  swapaxes: forwarding("swapaxes", np.swapaxes),
  ravel: forwarding("ravel", np.ravel),
  flatten: forwarding("flatten", np.ravel),
  squeeze: forwarding("squeeze", np.squeeze),
  diagonal: forwarding("diagonal", np.diagonal),
  repeat: forwarding("repeat", np.repeat),
  take: forwarding("take", np.take),

  get(...index) {
    return publicCall(get, this, index);
  },
  at(...index) {
    return {
      get: (options) => publicCall(getWithOptions, this, index, options),
      set: (value, options) => publicCall(applyUpdate, "set", this, index, value, options),
      add: (value, options) => publicCall(addAt, this, value, index, options),
      mul: (value, options) => publicCall(multiplyAt, this, value, index, options),
      min: (value, options) => publicCall(applyUpdate, "min", this, index, value, options),
      max: (value, options) => publicCall(applyUpdate, "max", this, index, value, options),
    };
  },
  *[Symbol.iterator]() {
    const [length] = this.type.shape;
    if (length === undefined) fail("shape-mismatch", "A scalar has no axis to iterate over.");
    if (typeof length !== "number") fail("traced-value", `Cannot iterate over an axis of the symbolic size ${length}.`);
    for (let i = 0; i < length; i++) yield get(this, [i]);
  },

  to(device) {
    return moveTo(this, device);
  },
  async toCpu() {
    return download(this);
  },
};
