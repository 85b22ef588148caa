import type { Slot, Step } from "./graph.ts";

// Ops compute 16-bit floats as float32, so the dtype that a float32 result has in the model must be inferred. For most ops
// it is that of the first float input. This file lists the others.

/** Ops that give their result its declared dtype themselves, and the inputs that they need unwidened to do so. */
const CONVERSIONS: ReadonlyMap<string, readonly number[]> = new Map(
  Object.entries({
    BitCast: [0],
    Cast: [],
    CastLike: [1],
    DequantizeLinear: [1],
    EyeLike: [0],
    MelWeightMatrix: [],
    "com.microsoft.DequantizeLinear": [1],
  }),
);

/** For each output, the input whose dtype it has. Any further output is really float32. */
const TYPE_INPUTS: ReadonlyMap<string, readonly (number | undefined)[]> = new Map(
  Object.entries({
    Attention: [0, 0, 2, 0],
    BatchNormalization: [0, 3, 3, 3, 3],
    LayerNormalization: [0],
    OneHot: [2],
    RMSNormalization: [1],
    SimplifiedLayerNormalization: [1],
    "com.microsoft.SkipLayerNormalization": [0, undefined, undefined, 0],
    "com.microsoft.SkipSimplifiedLayerNormalization": [0, undefined, undefined, 0],
  }),
);

export const readsDeclaredDType = ({ op }: Step, input: number): boolean =>
  CONVERSIONS.get(op)?.includes(input) ?? false;

/** The slots whose dtype an output of `step` has. The first that holds floats counts. */
export function typeSourcesOf({ op, inputs, graphs, callee }: Step, output: number): readonly (Slot | undefined)[] {
  if (callee) return [callee.outputs[output]];
  if (CONVERSIONS.has(op)) return [];
  // A loop that makes no trip gives back its first state.
  if (op === "Loop") return [graphs.get("body")?.outputs[output + 1], inputs[output + 2]];
  if (graphs.size > 0) return [...graphs.values()].map(({ outputs }) => outputs[output]);
  const listed = TYPE_INPUTS.get(op);
  if (!listed) return inputs;
  const input = listed[output];
  return input === undefined ? [] : [inputs[input]];
}

/** The slots whose dtype an input of the body of a Loop, Scan or SequenceMap has. */
export function bodyTypeSourcesOf({ op, node, inputs, graphs }: Step, input: number): readonly (Slot | undefined)[] {
  // State that starts as an empty sequence has no dtype until a trip has added to it.
  if (op === "Loop") return [inputs[input], graphs.get("body")?.outputs[input - 1]];
  return [inputs[op === "Scan" && node.opset < 9 ? input + 1 : input]];
}
