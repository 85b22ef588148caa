import { exactQuotient, productOf } from "../../ir/dim.ts";
import { range, type Shape, sameShape } from "../../ir/types.ts";
import {
  flatten,
  type Index,
  loopsOver,
  scaleIndex,
  subIndex,
  unflatten,
  type Variable,
} from "../../loops/index-math.ts";
import { MAX_LOCAL_ELEMENTS } from "../../ops/lowering.ts";
import { type LocalLayout, positionsOf } from "./unrolled.ts";

/** Thrown to give up on making a routine. The loop or branch then runs as ordinary steps. */
export class CannotScalarize {}

/**
 * The examples of a loop that `vmap` has batched. A routine runs once for each example, and holds only that example's
 * share of each tensor: three elements of an `f32[1000, 3]`.
 *
 * No list of allowed ops shows that the examples are independent. Instead, `offset` proves that each read stays within
 * the reader's own share, and throws if it cannot.
 */
export class ExampleBatch implements LocalLayout {
  readonly variables: readonly Variable[];
  readonly #shape: Shape;
  readonly #index: readonly Index[];

  constructor(shape: Shape) {
    const { variables, index } = loopsOver(shape);
    this.variables = variables;
    this.#shape = shape;
    this.#index = index;
  }

  /** How many elements of a tensor of `shape` belong to each example, if that is few enough for locals. */
  shareOf(shape: Shape): number | undefined {
    const share = exactQuotient(productOf(shape), productOf(this.#shape));
    return typeof share === "number" && share > 0 && share <= MAX_LOCAL_ELEMENTS ? share : undefined;
  }

  all(shape: Shape): Index[][] {
    const share = this.shareOf(shape);
    if (share === undefined) throw new CannotScalarize();
    if (this.#startsWithBatch(shape))
      return positionsOf(shape.slice(this.#shape.length)).map((own) => [...this.#index, ...own]);
    return range(0, share).map((i) => unflatten(scaleIndex(flatten(this.#index, this.#shape), share, i), shape));
  }

  offset(index: readonly Index[], shape: Shape): Index {
    const rank = this.#shape.length;
    if (this.#startsWithBatch(shape) && this.#index.every(({ key }, axis) => key === index[axis].key))
      return flatten(index.slice(rank), shape.slice(rank));
    const share = this.shareOf(shape) as number;
    const within = subIndex(flatten(index, shape), scaleIndex(flatten(this.#index, this.#shape), share));
    const { terms, offset } = within;
    if (terms.length > 0 || typeof offset !== "number" || offset < 0 || offset >= share) throw new CannotScalarize();
    return within;
  }

  #startsWithBatch(shape: Shape): boolean {
    return sameShape(shape.slice(0, this.#shape.length), this.#shape);
  }
}
