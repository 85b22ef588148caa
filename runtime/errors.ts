/** The stable codes of {@link TracefuseError}. `docs/reference/errors.md` says when each is raised. */
export type ErrorCode =
  | "shape-mismatch"
  | "dtype-mismatch"
  | "tree-mismatch"
  | "invalid-argument"
  | "invalid-axis"
  | "invalid-index"
  | "invalid-option"
  | "number-out-of-range"
  | "unsupported-dtype"
  | "unsupported"
  | "not-a-primitive"
  | "traced-value"
  | "leaked-tracer"
  | "async-function"
  | "disposed-tensor"
  | "closed"
  | "not-differentiable"
  | "wrong-derivative"
  | "check-failed"
  | "timeout"
  | "aborted"
  | "tracing-engine"
  | "invalid-ir"
  | "invalid-file"
  | "file-not-found"
  | "write-failed"
  | "invalid-model"
  | "missing-annotation"
  | "syntax-error"
  | "load-failed"
  | "no-webgpu"
  | "wrong-device"
  | "device-limit"
  | "device-lost"
  | "device-failed"
  | "out-of-memory"
  | "limit-exceeded"
  | "usage";

/** A place in the user's source, or in a text that they gave. Lines and columns count from 1. */
export interface SourcePosition {
  readonly file: string;
  readonly line: number;
  readonly column: number;
}

/** Every failure that a user can cause. */
export class TracefuseError extends Error {
  override readonly name = "TracefuseError";
  readonly code: ErrorCode;
  /** What happened, without the position. */
  readonly reason: string;
  readonly position: SourcePosition | undefined;

  constructor(code: ErrorCode, reason: string, position?: SourcePosition) {
    super(position ? `${reason}\n  at ${position.file}:${position.line}:${position.column}` : reason);
    this.code = code;
    this.reason = reason;
    this.position = position;
  }
}
