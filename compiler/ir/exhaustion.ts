import { TracefuseError } from "../../runtime/errors.ts";

// JavaScript engines have no error codes for a stack overflow or a failed allocation, so these match their messages.
const FULL_STACK = /call stack size|too much recursion|Stack overflow/i;
const NO_MEMORY = /buffer allocation failed|could not allocate memory|out of memory/i;
const TOO_LONG = /Invalid (?:typed array|array buffer|string) length|(?:Map|Set) maximum size/i;
// V8 reports a full stack as a SyntaxError if it was compiling a regular expression.
const NAMES = ["RangeError", "InternalError", "SyntaxError"];

/** Whether there is enough stack to go on. V8 may abort if it compiles a regular expression on a nearly full stack. */
function hasStackLeft(): boolean {
  const descend = (frames: number): number => (frames > 0 ? descend(frames - 1) + 1 : 0);
  try {
    return descend(1000) > 0;
  } catch {
    return false;
  }
}

/**
 * Returns a `TracefuseError` if `error` says that the engine ran out of stack or memory. While the stack is still
 * nearly full it returns `undefined`, and leaves the translation to a handler further out.
 */
export function exhaustionError(error: unknown): TracefuseError | undefined {
  if (!(error instanceof Error) || !NAMES.includes(error.name) || !hasStackLeft()) return undefined;
  const { message } = error;
  if (FULL_STACK.test(message)) {
    const advice = "Does a function call itself without end? Write deep recursion as lax.scan or lax.whileLoop.";
    return new TracefuseError("limit-exceeded", `Calls nest deeper than the JavaScript stack allows. ${advice}`);
  }
  if (NO_MEMORY.test(message)) {
    const advice = "Use smaller batches, or let go of tensors that are done with.";
    return new TracefuseError("out-of-memory", `The host has no more memory to give (${message}). ${advice}`);
  }
  if (!TOO_LONG.test(message)) return undefined;
  return new TracefuseError("limit-exceeded", `This is more than JavaScript can hold in one piece (${message}).`);
}
