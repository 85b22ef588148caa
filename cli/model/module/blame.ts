import { inspect } from "node:util";
import { userPosition } from "../../../compiler/ir/location.ts";
import { type SourcePosition, TracefuseError } from "../../../runtime/errors.ts";

/** Where in the user's code `error` was thrown. */
export const thrownAt = (error: unknown): SourcePosition | undefined =>
  error instanceof Error ? userPosition(error.stack?.replace(error.message, "") ?? "") : undefined;

/** Wraps what the model's own code threw during `activity`. `fallback` is the position to use if it has none. */
export function asModelError(error: unknown, activity: string, fallback?: SourcePosition): TracefuseError {
  if (error instanceof TracefuseError) return new TracefuseError(error.code, error.reason, error.position ?? fallback);
  const thrown = error instanceof Error ? `${error.name}: ${error.message}` : inspect(error);
  return new TracefuseError("invalid-model", `${activity} threw ${thrown}`, thrownAt(error) ?? fallback);
}
