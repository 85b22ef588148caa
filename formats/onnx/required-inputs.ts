import { range } from "../../compiler/ir/types.ts";
import { inputCheck, requireInputs } from "../imported/required-inputs.ts";

// A zero point is required only where it gives the dtype of the result.
const checkListed = inputCheck([
  [[], "Constant Loop Optional OptionalHasElement Scan SequenceEmpty"],
  [
    range(0, 2),
    `Add AffineGrid And BitShift BitwiseAnd BitwiseOr BitwiseXor CastLike CenterCropPad Compress Conv ConvInteger
    ConvTranspose CumProd CumSum DequantizeLinear Div Equal Expand Gather GatherElements GatherND Gemm Greater
    GreaterOrEqual GridSample LayerNormalization Less LessOrEqual MatMul MatMulInteger MaxUnpool Mod Mul
    NegativeLogLikelihoodLoss NonMaxSuppression Or PRelu Pow QuantizeLinear RMSNormalization ReverseSequence
    STFT SequenceAt SequenceInsert SimplifiedLayerNormalization SoftmaxCrossEntropyLoss Sub TensorScatter Tile
    Xor ai.onnx.ml.ArrayFeatureExtractor com.microsoft.Attention com.microsoft.BiasGelu
    com.microsoft.DequantizeLinear com.microsoft.FusedConv com.microsoft.FusedGemm com.microsoft.FusedMatMul
    com.microsoft.QuantizeLinear`,
  ],
  [
    range(0, 3),
    `Attention Col2Im DeformConv GRU GroupNormalization InstanceNormalization LSTM OneHot RNN Range RoiAlign
    RotaryEmbedding Scatter ScatterElements ScatterND Where com.microsoft.DynamicQuantizeMatMul
    com.microsoft.MatMulNBits com.microsoft.SkipLayerNormalization
    com.microsoft.SkipSimplifiedLayerNormalization`,
  ],
  [range(0, 4), "com.microsoft.MatMulIntegerToFloat com.microsoft.RotaryEmbedding"],
  [range(0, 5), "BatchNormalization MelWeightMatrix com.microsoft.QAttention"],
  [
    [0, 1, 3],
    `com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool com.microsoft.QLinearLeakyRelu
    com.microsoft.QLinearSigmoid com.microsoft.QLinearSoftmax`,
  ],
  [[0, 2, 3], "com.microsoft.QLinearConcat"],
  [[0, 1, 3, 4], "com.microsoft.QGemm"],
  [[0, 1, 3, 4, 6, 7], "QLinearConv QLinearMatMul"],
  [[0, 1, 3, 4, 6], "com.microsoft.QLinearAdd com.microsoft.QLinearMul"],
  [[0, 1, 2, 4, 5, 7], "com.microsoft.QLinearWhere"],
  [[0, 1, 2, 8, 10], "com.microsoft.DynamicQuantizeLSTM"],
  [[0, 2, 3, 5, 6], "com.microsoft.EmbedLayerNormalization"],
]);

/** The ops whose attributes have become inputs: in which opset, and how many inputs they have needed since. */
const GROWN = new Map(
  Object.entries({
    Pad: [11, 2],
    Reshape: [5, 2],
    Slice: [10, 3],
    TopK: [10, 2],
    Unsqueeze: [13, 2],
    Upsample: [9, 2],
  }),
);

const VARIADIC = new Set(["Concat", "Einsum", "Max", "Mean", "Min", "SequenceConstruct", "Sum"]);

/** Refuses a node that leaves out an input which is not optional. */
export function checkInputs(op: string, opset: number, inputs: readonly unknown[]): void {
  checkListed(op, inputs);
  const [since, count] = GROWN.get(op) ?? [0, VARIADIC.has(op) ? inputs.length : 0];
  if (opset >= since) requireInputs(inputs, range(0, count));
}
