import { fail } from "../../compiler/ir/location.ts";
import type { Step } from "./graph.ts";

// An attribute that is in neither table is refused. Ignoring it could silently change the result.

/** Ops, and attributes that they all have, with blanks between. `axis<20` and `mode>=16` hold only in those opsets. */
type AttributeTable = readonly (readonly [ops: string, attributes: string])[];

const WINDOW = "auto_pad dilations kernel_shape pads strides";

/** The attributes that ops read. */
const READ: AttributeTable = [
  // Elementwise ops and activations
  ["Add And Div Equal Greater Less Mul Or Pow Sub Xor", "axis<7 broadcast<7"],
  ["BitCast Cast", "to"],
  ["BitShift", "direction"],
  ["Celu Elu LeakyRelu Swish ThresholdedRelu com.microsoft.QLinearLeakyRelu com.microsoft.QuickGelu", "alpha"],
  ["Clip", "max min"],
  ["Gelu", "approximate"],
  ["HardSigmoid", "alpha beta"],
  ["Hardmax LogSoftmax Softmax", "axis"],
  ["IsInf", "detect_negative detect_positive"],
  ["Mod", "fmod"],
  ["Selu", "alpha gamma"],
  ["Shrink", "bias lambd"],

  // Reductions, products and signals
  ["ArgMax ArgMin", "axis keepdims select_last_index"],
  ["CumProd CumSum", "exclusive reverse"],
  [
    `ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum
    ReduceSumSquare`,
    "axes keepdims noop_with_empty_axes",
  ],
  ["TopK", "axis k largest"],
  ["Einsum", "equation"],
  ["Gemm com.microsoft.FusedGemm", "alpha beta transA transB"],
  ["com.microsoft.FusedGemm", "activation activation_alpha activation_beta"],
  ["com.microsoft.FusedMatMul", "alpha transA transB transBatchA transBatchB"],
  ["BlackmanWindow HammingWindow HannWindow", "output_datatype periodic"],
  ["DFT", "axis<20 inverse onesided"],
  ["MelWeightMatrix", "output_datatype"],
  ["STFT", "onesided"],

  // Layout
  ["Compress Concat Flatten Gather GatherElements OneHot com.microsoft.QLinearConcat", "axis"],
  ["CenterCropPad Squeeze Unsqueeze", "axes"],
  ["Constant", "sparse_value value value_float value_floats value_int value_ints value_string value_strings"],
  ["ConstantOfShape", "value"],
  ["DepthToSpace", "blocksize mode"],
  ["EyeLike", "dtype k"],
  ["GatherND", "batch_dims"],
  ["Pad", "mode pads value"],
  ["Reshape", "allowzero"],
  ["ReverseSequence", "batch_axis time_axis"],
  ["Scatter ScatterElements", "axis reduction"],
  ["ScatterND", "reduction"],
  ["Shape", "end start"],
  ["Slice", "axes ends starts"],
  ["SpaceToDepth", "blocksize"],
  ["Split", "axis num_outputs split"],
  ["TensorScatter", "axis mode"],
  ["Transpose", "perm"],
  ["Trilu", "upper"],
  ["Unique", "axis sorted"],

  // Control flow and sequences
  ["If", "else_branch then_branch"],
  ["Loop Scan SequenceMap", "body"],
  ["Scan", "directions<9 num_scan_inputs"],
  ["Scan", "scan_input_axes>=9 scan_input_directions>=9 scan_output_axes>=9 scan_output_directions>=9"],
  ["ConcatFromSequence", "axis new_axis"],
  ["SplitToSequence", "axis keepdims"],

  // Layers
  ["Attention", "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision"],
  ["Attention", "left_window_size right_window_size"],
  [
    "com.microsoft.Attention com.microsoft.MultiHeadAttention com.microsoft.QAttention",
    "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
  ],
  ["com.microsoft.Attention com.microsoft.QAttention", "qkv_hidden_sizes"],
  ["RotaryEmbedding com.microsoft.RotaryEmbedding", "interleaved num_heads rotary_embedding_dim"],
  ["com.microsoft.RotaryEmbedding", "is_packed_batching scale"],
  ["BatchNormalization", "epsilon is_test<7 momentum spatial training_mode>=14"],
  ["GroupNormalization", "epsilon num_groups"],
  [
    `InstanceNormalization com.microsoft.EmbedLayerNormalization com.microsoft.SkipLayerNormalization
    com.microsoft.SkipSimplifiedLayerNormalization`,
    "epsilon",
  ],
  ["LayerNormalization", "axis epsilon stash_type"],
  ["RMSNormalization SimplifiedLayerNormalization", "axis epsilon"],
  ["LpNormalization", "axis p"],
  ["LRN", "alpha beta bias size"],
  ["MeanVarianceNormalization", "across_channels axes normalize_variance"],
  ["NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss", "ignore_index reduction"],
  [
    "GRU LSTM RNN com.microsoft.DynamicQuantizeLSTM",
    "activation_alpha activation_beta activations clip direction hidden_size layout",
  ],
  ["GRU", "linear_before_reset"],
  ["LSTM com.microsoft.DynamicQuantizeLSTM", "input_forget"],

  // Images
  ["Conv ConvInteger ConvTranspose DeformConv QLinearConv com.microsoft.FusedConv", `${WINDOW} group`],
  ["ConvTranspose", "output_padding output_shape"],
  ["DeformConv", "offset_group"],
  ["com.microsoft.FusedConv", "activation activation_params"],
  ["AveragePool LpPool MaxPool com.microsoft.QLinearAveragePool", `${WINDOW} ceil_mode`],
  ["AveragePool com.microsoft.QLinearAveragePool", "count_include_pad"],
  ["GlobalLpPool LpPool", "p"],
  ["MaxPool", "storage_order"],
  ["MaxUnpool", "kernel_shape pads strides"],
  ["Col2Im", "dilations pads strides"],
  ["AffineGrid", "align_corners"],
  ["GridSample", "align_corners mode padding_mode"],
  ["NonMaxSuppression", "center_point_box"],
  ["Resize", "antialias axes exclude_outside keep_aspect_ratio_policy mode"],
  ["Resize", "coordinate_transformation_mode>=11 cubic_coeff_a extrapolation_value nearest_mode>=11"],
  ["RoiAlign", "coordinate_transformation_mode>=16 mode output_height output_width sampling_ratio spatial_scale"],
  ["Upsample", "height_scale<7 mode scales width_scale<7"],

  // Quantization
  ["DequantizeLinear com.microsoft.DequantizeLinear", "axis block_size output_dtype"],
  ["QuantizeLinear com.microsoft.QuantizeLinear", "axis block_size output_dtype precision"],
  ["com.microsoft.MatMulNBits", "K N bits block_size weight_prepacked"],
  ["com.microsoft.QGemm", "alpha transA transB"],
  ["com.microsoft.QLinearAveragePool com.microsoft.QLinearGlobalAveragePool", "channels_last"],
  ["com.microsoft.QLinearSoftmax", "axis opset"],

  // Classical models
  ["TfIdfVectorizer", "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes"],
  ["TfIdfVectorizer", "pool_int64s weights"],
  ["ai.onnx.ml.Binarizer", "threshold"],
  ["ai.onnx.ml.LabelEncoder", "default_float default_int64 default_tensor keys_floats keys_int64s keys_tensor"],
  ["ai.onnx.ml.LabelEncoder", "values_floats values_int64s values_tensor"],
  ["ai.onnx.ml.LinearRegressor", "coefficients intercepts post_transform targets"],
  ["ai.onnx.ml.Normalizer", "norm"],
  ["ai.onnx.ml.Scaler", "offset scale"],
  [
    "ai.onnx.ml.TreeEnsemble",
    `aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs nodes_falsenodeids
    nodes_featureids nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs nodes_truenodeids
    post_transform tree_roots`,
  ],
];

/** The attributes that cannot change a result here. */
const HARMLESS: AttributeTable = [
  // They concern only what is refused anyway: 8-bit floats, strings, training, rotary attention and a fused Selu.
  ["Cast CastLike", "round_mode saturate"],
  ["QuantizeLinear", "saturate"],
  ["TfIdfVectorizer", "pool_strings"],
  ["ai.onnx.ml.LabelEncoder", "classes_strings default_string keys_strings values_strings"],
  ["Dropout", "is_test ratio seed"],
  ["com.microsoft.Attention", "rotary_embedding_dim"],
  ["com.microsoft.FusedGemm", "activation_gamma"],
  // They set the precision of intermediate values, which is at least float32 here.
  ["GroupNormalization RMSNormalization Range SimplifiedLayerNormalization", "stash_type"],
  ["com.microsoft.MatMulNBits", "accuracy_level"],
  // They allow what is always done: broadcasting the bias, giving every output, and sorting.
  ["Gemm", "broadcast"],
  ["GRU LSTM RNN", "output_sequence"],
  ["TopK", "sorted"],
  // They are hints for type inference or for speed.
  ["Optional", "type"],
  ["SequenceEmpty", "dtype"],
  ["com.microsoft.EmbedLayerNormalization", "mask_index_type"],
  ["ai.onnx.ml.TreeEnsemble", "nodes_hitrates"],
];

/** On any op: the hint of opset 1 that an input may be overwritten, and the names that ONNX reserves for tools' notes. */
const isAnnotation = (attribute: string): boolean => attribute === "consumed_inputs" || attribute.startsWith("__");

/** The opsets that have each attribute, by keys such as `DFT axis`. */
const OPSETS = new Map<string, { readonly since: number; readonly before: number }>();
for (const [ops, attributes] of [...READ, ...HARMLESS]) {
  for (const [, name, before = Infinity, since = 0] of attributes.matchAll(/(\w+)(?:<(\d+)|>=(\d+))?/g)) {
    for (const op of ops.split(/\s+/)) OPSETS.set(`${op} ${name}`, { since: Number(since), before: Number(before) });
  }
}

/** Refuses the model `source` if `step` has an attribute that its op would ignore. */
export function checkAttributes(source: string, { name, op, node, callee }: Step): void {
  if (callee) return;
  for (const attribute of node.attributeNames) {
    const opsets = OPSETS.get(`${op} ${attribute}`);
    if (isAnnotation(attribute) || (opsets && node.opset >= opsets.since && node.opset < opsets.before)) continue;
    const fault = opsets ? `which ${op} does not have in opset ${node.opset}` : "which is not supported";
    const advice = "It may change the result, so it cannot be ignored. Export the model without it.";
    fail("unsupported", `${source} gives the node "${name}" (${op}) the attribute "${attribute}", ${fault}. ${advice}`);
  }
}
