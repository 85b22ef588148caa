/**
 * The facts about an op that passes and back ends ask for. They are part of the op's record, and each `Operation` carries
 * them, so no other file needs a list of kinds. An op without a trait gets the general, cautious treatment.
 */
export interface OpTraits {
  /** A constant, whose elements are its `data` attribute. */
  readonly literal?: boolean;
  /** It has no effect, its operands broadcast, and it works element by element. */
  readonly elementwise?: boolean;
  /** It is only index arithmetic, so repeating it in every reader costs nothing. Its lowering must be of the kind `element`. */
  readonly view?: boolean;
  /** A view that only reshapes, reorders, repeats or narrows the axes of its one operand. */
  readonly layout?: boolean;
  /** Its result is made of elements of this many leading operands, whatever their values. Any other operands are positions. */
  readonly moves?: number;
  /** It reads only as many elements as its result has, however large its operand is. */
  readonly selects?: boolean;
  /** It reduces its `axes`, combining elements with this elementwise op. */
  readonly reducer?: "add" | "mul" | "min" | "max" | "and" | "or";
  /** A sum of products of elements of its two operands. */
  readonly product?: boolean;

  /** It runs its regions repeatedly, or one of them. */
  readonly control?: "loop" | "branch";
  /** Its results are those of its one region, which takes its leading operands. */
  readonly call?: boolean;

  /** An effect is never removed, merged or moved past another. */
  readonly effect?: boolean;
  /** It prints, or its transpose does. Its first operand says whether to. */
  readonly prints?: boolean;
  /** It shows the values of operands to the user, so a compiled program writes them to its log. */
  readonly logs?: boolean;

  /** Only the passes for tracefuse's own targets make it. No transform meets it, and no export takes it. */
  readonly lowered?: boolean;
  /** Its kernel is scalar code of its own, listed in `kernels/routines/handwritten.ts`. Nothing fuses with it. */
  readonly handwritten?: boolean;
  /** Its reference result shares the data of an operand or an attribute, so no kernel could be faster. */
  readonly sharesData?: boolean;
  /**
   * For an op that never makes a NaN or an infinity: whether it `keeps` those of its operands, as `neg` does, or `absorbs`
   * some, as `tanh` does. This only saves `findNaN` work, and is implied by `moves`.
   */
  readonly nonFinite?: "keeps" | "absorbs";
}
