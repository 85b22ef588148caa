import type { SourcePosition } from "../../runtime/errors.ts";

/** A tensor's type as the user wrote it, not yet checked. A string in the shape is a named size. */
export interface TensorAnnotation {
  readonly dtype: string;
  readonly shape: readonly (number | string)[];
}

/** What `--spec`, or an input file, says of one input. */
export type InputType = TensorAnnotation | "number";

/** What an annotation says of a parameter, a result, or a part of one. `text` is the type as TypeScript prints it. */
export type DeclaredType = { readonly position: SourcePosition | undefined; readonly text: string } & (
  | ({ readonly kind: "tensor" } & Partial<TensorAnnotation>)
  | { readonly kind: "number" }
  /** A type with one value, such as `null` or `true`; or `undefined`, for a parameter that is left at its default. */
  | { readonly kind: "constant"; readonly value: null | undefined | boolean | string }
  | { readonly kind: "tuple"; readonly items: readonly DeclaredType[] }
  | {
      readonly kind: "object";
      readonly fields: ReadonlyMap<string, DeclaredType>;
      readonly optional: ReadonlySet<string>;
    }
  | { readonly kind: "unknown"; readonly problem: TypeProblem }
);

/** Why a type does not declare an input. */
export type TypeProblem = "unannotated" | "unresolved" | "array" | "recursive" | "other";

export interface DeclaredParameter {
  readonly name: string;
  readonly type: DeclaredType;
}

/** What the source says of one export. */
export interface Declaration {
  readonly position?: SourcePosition;
  readonly doc?: string;
  /** Missing where the types do not say what the parameters are. */
  readonly parameters?: readonly DeclaredParameter[];
  /** Missing where the function has no return annotation. */
  readonly result?: DeclaredType;
}
