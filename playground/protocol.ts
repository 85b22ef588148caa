// The page posts a source to the worker, which answers with reports, from `started` to `done`. A `log` or a `failure` can
// still follow, from a timer or a promise that the source left behind.

import type { DumpStage } from "../compiler/stages.ts";
import type { SourcePosition } from "../runtime/errors.ts";

/** The name that the edited source has in errors and in the IR. */
export const MODEL_FILE = "model.ts";

export interface Failure {
  /** The code of a `TracefuseError`, or the name of any other error. */
  readonly code: string;
  readonly message: string;
  readonly position?: SourcePosition;
}

export interface Cell {
  readonly text: string;
  /** From -1 to 1: the value divided by the largest magnitude in the table. */
  readonly weight: number;
}

/** One tensor of the result. Its last axis runs along a row, and `null` stands for rows or cells that are left out. */
export interface Table {
  readonly name: string;
  readonly type: string;
  readonly rows: readonly ({ readonly index: readonly number[]; readonly cells: readonly (Cell | null)[] } | null)[];
}

/** The members of each namespace of the library, and under `""` those of a tensor. */
export type Members = Readonly<Record<string, readonly string[]>>;

export interface Result {
  readonly kind: "result";
  readonly tables: readonly Table[];
  readonly target: string;
  readonly milliseconds: number;
}

export type Report =
  | { readonly kind: "ready"; readonly members: Members }
  | { readonly kind: "started" }
  | { readonly kind: "log"; readonly text: string }
  | { readonly kind: "stage"; readonly stage: DumpStage; readonly content: string | Failure }
  | Result
  | { readonly kind: "failure"; readonly failure: Failure }
  /** A worker is not `reusable` once a source has changed the library for later ones. */
  | { readonly kind: "done"; readonly reusable: boolean };
