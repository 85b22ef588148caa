import { checkNumerics } from "../../../library/check-numerics.ts";
import { lax, tf } from "../../../library/namespaces.ts";
import type { TfOp, TfOps } from "./node.ts";

// Ops that return their input: unchanged, checked, or in another dtype.

export const identity: TfOp = ([x]) => x;
const checked: TfOp = ([x], node) => checkNumerics(x, node.string("message", ""));

const dequantize: TfOp = ([x, low, high], node) =>
  tf.Dequantize(x, low, high, {
    axis: node.int("axis", -1),
    dtype: node.dtype("dtype", "float32") as "float32",
    mode: node.string("mode", "MIN_COMBINED") as "MIN_COMBINED",
    narrowRange: node.bool("narrow_range", false),
  });

export const IDENTITIES: TfOps = {
  Bitcast: ([x], node) => tf.Bitcast(x.astype(node.dtype("T", x.dtype)), { type: node.dtype("type") }),
  CheckNumerics: checked,
  CheckNumericsV2: checked,
  DebugGradientIdentity: identity,
  DeepCopy: identity,
  Dequantize: dequantize,
  EnsureShape: ([x], node) => {
    const shape = node.shape("shape");
    return shape ? tf.EnsureShape(x, { shape }) : x;
  },
  Identity: identity,
  IdentityN: (inputs) => inputs,
  Snapshot: identity,
  StopGradient: ([x]) => lax.stopGradient(x),
};
