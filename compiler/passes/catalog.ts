import { type Pass, passOf } from "./pass.ts";
import { allPasses } from "./pipeline.ts";

// The passes and patterns that `tracefuse opt` can run by name, each with the summary that it lists.

/** A pass, or one pattern of a pass, that can be run by name. */
export interface CatalogEntry {
  readonly pass: Pass;
  /** For a pattern, the pass that it is part of. */
  readonly within?: string;
  readonly aliases: readonly string[];
  readonly summary: string;
}

const SUMMARIES: Record<string, string> = {
  RemoveCheckNumerics: "drops every check, assertion and print",
  FindNaN: "asserts after each op that it made no NaN",
  EliminateDeadCode: "drops what no result or effect needs",
  SimplifyRegions: "sinks literals into regions, hoists invariants, inlines a known branch",
  ConvertArithConstToConst: "makes a literal of a static shape a const",
  RemoveStopGradient: "drops every stop_gradient",
  Simplify: "applies these patterns, and ConvertArithConstToConst:",
  FoldConstants: "an op on constants -> a constant",
  DropIdentityOperand: "x * 1, x / 1, x - 0, x + -0, pow(x, 1) -> x",
  DropIntegerZero: "x + 0 -> x, for integers",
  SquareByMultiplying: "pow(x, 2) -> x * x",
  DivideByPowerOfTwo: "x / 4 -> x * 0.25",
  CancelInvolution: "neg(neg(x)), not(not(x)) -> x",
  DropUnchangedView: "a reshape, broadcast or convert that changes nothing -> x",
  MergeReshapes: "two reshapes -> one",
  MergeBroadcasts: "two broadcasts -> one",
  MergeTransposes: "two transposes -> one, or none",
  SelectSame: "select(c, x, x) -> x",
  OuterProduct: "a matmul of depth 1 -> x * y + 0",
  MergeDuplicates: "merges equal ops, never effects",
  FindCompaction: "for wasm, a running count of a mask and a scatter by it -> true_positions",
  SearchEvenEntries: "for wasm, lets a searchsorted use arithmetic where its entries are evenly spaced",
  SelectInsteadOfSorting: "for wasm, a sort of which little is read -> a selection",
  LowerSortToRadix: "for wasm, makes a long sort a radix_sort of integer keys",
  LowerSort: "spells out a sort as comparisons and gathers",
  LowerCumulative: "a cumulative op -> totals of blocks, and a run along each block",
  BlockFourier: "for wasm, transforms the lines of a large batch a few at a time",
  LowerFourier: "spells out a Fourier transform as stages of butterflies",
  InlineComposite: "replaces a composite by its body",
  InlineCustom: "replaces a checkpoint or a custom derivative by its body",
  FindAttention: "two products with a softmax between them -> attention",
  BlockAttention: "takes a large attention a few heads or queries at a time",
  LowerAttention: "spells out an attention as two products and a softmax",
  InlineRecomputation: "replaces a checkpoint of the backward pass by its body",
  LowerComplex: "replaces each complex value by its two parts",
  MultiplyInIntegers: "for wasm, a product of dequantized bytes -> an integer product, times their scales",
  SplitTransposedConv: "for wasm, a convolution of a spread input -> a plain one for each phase of its result",
  KeepLayout: "keeps what follows a convolution channels last",
  FastMath: "only under fastMath, applies these patterns:",
  MultiplyByZero: "x * 0 -> 0",
  DropFloatZero: "x + 0 -> x, for floats",
  DivideByConstant: "x / c -> x * (1 / c)",
  ReciprocalSquareRoot: "x / sqrt(y) -> x * rsqrt(y), where y is broadcast",
  MergeScales: "(x * a) * b -> x * (a * b)",
  MergeShifts: "(x + a) + b -> x + (a + b)",
  ScaleBeforeShift: "(x + a) * b -> x * b + a * b",
  ScaleWeights: "matmul(x, w) * c -> matmul(x, w * c), and likewise conv",
  PackLoops: "for WebGPU, packs the small operands of a loop into few buffers",
  DropRepeatedAssertions: "for WebGPU, drops each assertion of a condition that an earlier one has asserted",
  SplitLongRows: "for WebGPU, applies these patterns:",
  SplitLongReduction: "a reduction of more than 65,536 values -> two stages",
  SummariseLongCheck: "a check of more than 65,536 values -> a reduction and a check of two",
  SummariseLongAssertion: "an assertion of more than 65,536 values -> a reduction and an assertion of one",
  DropOverwrittenUpdates: "for WebGPU, drops each set that a later one would overwrite",
  LowerControl: "makes each scan a counted loop",
  EncodeIntegerFactors: "a widened factor of an integer product, less its zero point -> a dequantize",
  WidenHalfConstants: "a constant of 16-bit floats, converted to float32 -> a constant",
  SinkDequantize: "moves each dequantize of a weight next to its reader, into loops too",
};

const ALIASES: Record<string, readonly string[]> = { ConvertArithConstToConst: ["arith-const-to-const"] };

const entryFor = (pass: Pass, within?: string, inexact = false): CatalogEntry => ({
  pass,
  within,
  aliases: ALIASES[pass.name] ?? [],
  summary: SUMMARIES[pass.name] + (inexact ? " (inexact)" : ""),
});

/** Each pass, followed by its patterns. */
export function passCatalog(): CatalogEntry[] {
  const passes = allPasses();
  return passes.flatMap((pass) => [
    entryFor(pass),
    ...(pass.patterns ?? [])
      .filter((pattern) => passes.every(({ name }) => name !== pattern.name))
      .map((pattern) =>
        entryFor({ ...passOf(pattern), keepsDerivative: pass.keepsDerivative }, pass.name, pattern.fastMath),
      ),
  ]);
}
