import { setFlagsFromString } from "node:v8";

/**
 * Runs `firstCall` with V8 told to optimise each wasm function as it compiles it, which is when that is first called.
 * Left to itself, V8 keeps a short kernel in its baseline tier, several times slower, for thousands of calls.
 */
export function optimizing<T>(firstCall: () => T): T {
  setFlagsFromString("--no-liftoff");
  try {
    return firstCall();
  } finally {
    setFlagsFromString("--liftoff");
  }
}
