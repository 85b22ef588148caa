import { range } from "../../compiler/ir/types.ts";
import { requireInputs } from "../imported/required-inputs.ts";

/** How many inputs each op requires. An op that is not listed requires one. */
const OPS_BY_INPUT_COUNT: readonly (readonly [count: number, ops: string])[] = [
  [
    0,
    `Const NoOp PartitionedCall Placeholder PrintV2 StatefulPartitionedCall StatelessWhile VarHandleOp Variable
    VariableV2 While`,
  ],
  [
    2,
    `Add AddV2 All Any ArgMax ArgMin Atan2 BatchMatMul BatchMatMulV2 BatchMatMulV3 BatchMatrixSetDiag
    BatchToSpace BiasAdd BiasAddV1 BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs BroadcastTo Complex Concat
    ConcatV2 ConjugateTranspose Conv2D Conv3D Cumprod Cumsum DepthwiseConv2dNative Div DivNoNan Equal
    EuclideanNorm ExpandDims Fill FloorDiv FloorMod Gather GatherNd Greater GreaterEqual LeftShift Less
    LessEqual LogicalAnd LogicalOr MatMul MatrixSetDiag Max Maximum Mean Min Minimum MirrorPad Mod Mul MulNoNan
    NotEqual Pad Pow Prod RealDiv ReluGrad Reshape ResizeBilinear ResizeNearestNeighbor ResourceGather
    ResourceGatherNd ReverseSequence ReverseV2 RightShift SoftmaxCrossEntropyWithLogits SpaceToBatch
    SparseSoftmaxCrossEntropyWithLogits Split SquaredDifference Sub Sum TensorListFromTensor TensorListReserve
    TensorListStack Tile TopKV2 Transpose TruncateDiv TruncateMod Xlog1py Xlogy`,
  ],
  [
    3,
    `BatchMatrixBandPart BatchToSpaceND ClipByValue Conv2DBackpropInput Conv3DBackpropInputV2 Dequantize GatherV2
    MatrixBandPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixSetDiagV2 MatrixSetDiagV3 MaxPoolV2 PadV2 Range Roll
    ScatterNd Select SelectV2 Slice SpaceToBatchND SplitV TensorListGetItem TensorListSetItem TensorScatterAdd
    TensorScatterMax TensorScatterMin TensorScatterUpdate UnsortedSegmentSum`,
  ],
  [4, "OneHot StridedSlice"],
  [5, "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3 MatrixDiagV2 MatrixDiagV3"],
  [6, "EditDistance"],
];

const INPUT_COUNTS = new Map(OPS_BY_INPUT_COUNT.flatMap(([count, ops]) => ops.split(/\s+/).map((op) => [op, count])));

/** Rejects a node that has fewer inputs than its op requires. */
export function checkInputs(op: string, inputs: readonly unknown[]): void {
  requireInputs(inputs, range(0, INPUT_COUNTS.get(op) ?? 1));
}
