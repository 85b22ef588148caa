import type { Dim } from "../ir/dim.ts";
import type { Location } from "../ir/location.ts";
import { type Buffer, computedIn, type Expr, type Reducer } from "./expr.ts";
import type { Index } from "./index-math.ts";

export interface Store {
  readonly buffer: Buffer;
  readonly index: Index;
  readonly value: Expr;
  /** Set when the store stands inside the inner loops too. */
  readonly inner?: boolean;
  readonly condition?: Expr;
  /** How the value joins what the buffer holds. */
  readonly combine?: Reducer;
}

/** Some statements, and the values that they leave. */
export interface Block {
  readonly statements: readonly Statement[];
  readonly values: readonly Expr[];
}

/**
 * Scalar code for one thread, in SSA form. The `variables` of a loop and the `results` of a loop or a branch are `given`
 * expressions, which a target keeps in locals.
 */
export type Statement =
  /** Works out a value now, so that no expression is deep when it is first met. */
  | { readonly kind: "let"; readonly value: Expr }
  | { readonly kind: "store"; readonly store: Store }
  /** For as long as the one value of `test` holds, the variables take the values of `body`. */
  | {
      readonly kind: "loop";
      readonly location?: Location;
      /** Set for a loop over the elements of a value, which no timeout needs to watch. */
      readonly brief?: boolean;
      /** How many trips it makes, if no data decides that. A brief loop does not say. */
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

const blocksOf = (statement: Statement): readonly Block[] =>
  statement.kind === "loop" ? [statement.test, statement.body] : statement.kind === "branch" ? statement.arms : [];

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
  ...computedIn(index),
];

/** The expressions that a statement evaluates itself. */
export function statementRoots(statement: Statement): readonly Expr[] {
  if (statement.kind === "let") return [statement.value];
  if (statement.kind === "store") return storeRoots(statement.store);
  const own = statement.kind === "loop" ? statement.initial : [statement.condition];
  return [...own, ...blocksOf(statement).flatMap((block) => block.values)];
}
