/** Why two kernels were not fused, as `tracefuse ir --stage kernels` prints it. */
export const FUSION_BLOCKERS = {
  factor: "a product reads each element of its factors many times",
  update: "an update or a concatenation writes its result in pieces, with loops of its own",
  attention: "an attention is a kernel of its own",
  effect: "a check or a print is a kernel of its own",
  reduction: "a reduction joins only another reduction over the same rows",
  elsewhere: "it is read at other elements than the one being computed",
  order: "it is read in another order than it is computed in",
  broadcast: "it is broadcast, so each element is read many times",
  rows: "it is reduced over other axes than those of the kernel that computes it",
  later: "this kernel also needs a later result, and only an elementwise kernel can be put off until then",
  sooner: "another kernel needs it sooner",
  overwritten: "what it is computed from is updated in place before this kernel runs",
  code: "together they would have more ops than one kernel may",
  buffers: "together they would need more buffers than the target allows one kernel",
  width: "64-bit values would take the other ops out of vector lanes",
  siblings: "it is left out of the epilogue so that two products of one input can share a dispatch",
  control: "a loop or a branch lies between them",
} as const;

export type FusionBlocker = keyof typeof FUSION_BLOCKERS;

/** Why an elementwise op is not inlined into its readers. */
const MATERIALIZE_REASONS = {
  result: "it must be stored anyway",
  repeated: "its elements are used more than once",
  windows: "a convolution reads it a few channels at a time",
  code: "its expression has reached the limit on ops",
  reshapes: "its positions have been through too many reshapes",
  buffers: "it would bring too many buffers into its reader",
  width: "only one of it and its reader handles 64-bit values",
  overwritten: "it reads what a later op updates in place",
} as const;

export type MaterializeReason = keyof typeof MATERIALIZE_REASONS;

export const explainBlocker = (blocker: FusionBlocker, reason?: MaterializeReason): string =>
  reason
    ? `${FUSION_BLOCKERS[blocker]}; not recomputed here, as ${MATERIALIZE_REASONS[reason]}`
    : FUSION_BLOCKERS[blocker];
