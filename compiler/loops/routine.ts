import type { Dim } from "../ir/dim.ts";
import type { Location } from "../ir/location.ts";
import { type Buffer, computedPositionsIn, type Expr, type Reducer } from "./expr.ts";
import type { Index } from "./index-math.ts";

// A routine is a kernel of sequential scalar code with loops and branches, as opposed to a loop nest. These are its
// statements.

export interface Store {
  readonly buffer: Buffer;
  readonly index: Index;
  readonly value: Expr;
  /** Set when the store is inside the kernel's inner loops too, and not only its outer ones. */
  readonly inner?: boolean;
  readonly condition?: Expr;
  /** How to combine the value with the element that is already there. By default the value replaces it. */
  readonly combine?: Reducer;
}

/** A list of statements, and the values that it yields. */
export interface Block {
  readonly statements: readonly Statement[];
  readonly values: readonly Expr[];
}

/**
 * Scalar code for one thread, in SSA form. The `variables` of a loop and the `results` of a loop or a branch are
 * `given` expressions, which a target keeps in locals.
 */
export type Statement =
  /** Computes a value here. This keeps later expressions shallow, so that emitting them does not recurse deeply. */
  | { readonly kind: "let"; readonly value: Expr }
  | { readonly kind: "store"; readonly store: Store }
  /** While the single value of `test` is true, runs `body` and assigns its values to the variables. */
  | {
      readonly kind: "loop";
      readonly location?: Location;
      /** Set for a loop over the elements of a value, which no timeout needs to watch. */
      readonly brief?: boolean;
      /** The trip count, if it does not depend on data. It is not set for a `brief` loop. */
      readonly trips?: Dim;
      readonly initial: readonly Expr[];
      readonly variables: readonly Expr[];
      readonly test: Block;
      readonly body: Block;
      readonly results: readonly Expr[];
    }
  | {
      readonly kind: "branch";
      readonly condition: Expr;
      readonly arms: readonly [Block, Block];
      readonly results: readonly Expr[];
    };

function blocksOf(statement: Statement): readonly Block[] {
  if (statement.kind === "loop") return [statement.test, statement.body];
  return statement.kind === "branch" ? statement.arms : [];
}

/** `statements` and all that are nested in them. */
export const allStatements = (statements: readonly Statement[]): Statement[] =>
  statements.flatMap((statement) => [
    statement,
    ...blocksOf(statement).flatMap((block) => allStatements(block.statements)),
  ]);

/** The expressions that a store evaluates. */
export const storeRoots = ({ value, condition, index }: Store): Expr[] => [
  value,
  ...(condition ? [condition] : []),
  ...computedPositionsIn(index),
];

/** The expressions that a statement evaluates itself. */
export function statementRoots(statement: Statement): readonly Expr[] {
  if (statement.kind === "let") return [statement.value];
  if (statement.kind === "store") return storeRoots(statement.store);
  const own = statement.kind === "loop" ? statement.initial : [statement.condition];
  return [...own, ...blocksOf(statement).flatMap((block) => block.values)];
}
