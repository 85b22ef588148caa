/**
 * The properties of an op that passes and back ends query. They are declared in the op's record, and each `Operation`
 * carries them, so no other file needs a list of kinds. An op that lacks a trait is treated conservatively.
 */
export interface OpTraits {
  /** A constant, whose elements are its `data` attribute. */
  readonly literal?: boolean;
  /** It has no effect, its operands broadcast, and it works element by element. */
  readonly elementwise?: boolean;
  /**
   * It is only index arithmetic, so fusion inlines it into every reader at no cost. It must have an `element` lowering.
   */
  readonly view?: boolean;
  /** A view that only reshapes, reorders, repeats or narrows the axes of its one operand. */
  readonly layout?: boolean;
  /**
   * It only copies elements, from this many leading operands, without looking at their values. Any other operands are
   * indices. It is 1 for `gather`, for example.
   */
  readonly moves?: number;
  /** It reads only as many elements as its result has, however large its operand is. */
  readonly selects?: boolean;
  /** It reduces its `axes`, combining elements with this elementwise op. */
  readonly reducer?: "add" | "mul" | "min" | "max" | "and" | "or";
  /** A sum of products of elements of its two operands. */
  readonly product?: boolean;

  /** It runs its regions repeatedly, or one of them. */
  readonly control?: "loop" | "branch";
  /** It calls its one region on its leading operands, and returns the region's results. */
  readonly call?: boolean;

  /** An effect is never removed, merged or moved past another. */
  readonly effect?: boolean;
  /** It prints, or its transpose does. Its first operand is a bool that enables the printing. */
  readonly prints?: boolean;
  /** It shows the values of operands to the user, so a compiled program writes them to its log. */
  readonly logs?: boolean;

  /** It is created only by lowering passes, so transforms and exporters never see it. */
  readonly lowered?: boolean;
  /** Its kernel is hand-written scalar code, listed in `kernels/routines/handwritten.ts`. It is never fused. */
  readonly handwritten?: boolean;
  /** Its `evaluate` returns the data of an operand or an attribute without copying, so no kernel could be faster. */
  readonly sharesData?: boolean;
  /**
   * Set for an op that never creates a NaN or an infinity. It either `keeps` those of its operands, as `neg` does, or
   * `absorbs` some, as `tanh` does. This only lets `findNaN` skip checks. `moves` implies it.
   */
  readonly nonFinite?: "keeps" | "absorbs";
}
