// Decides whether a parser behaved: it must accept an input, or reject it with a `TracefuseError` that names the cause.

/** V8's messages for a bug in tracefuse. A `TracefuseError` that merely quotes one has not named the cause. */
const ENGINE_WORDS =
  /Cannot read properties of|is not iterable|is not a function|Cannot destructure|Maximum call stack|Invalid (?:typed )?array length|Array buffer allocation failed/;

/** Whether `error` is how bad input should end. An artefact has a class of its own, so it is known by its name. */
export const isRefusal = (error) =>
  error?.name === "TracefuseError" && typeof error.code === "string" && !ENGINE_WORDS.test(error.message);

/** The result of `action`, or `undefined` if it is refused. */
export async function unlessRefused(action) {
  try {
    return await action();
  } catch (error) {
    if (isRefusal(error)) return undefined;
    throw error;
  }
}

/** Runs an action that must succeed on any accepted input, so that even a `TracefuseError` counts as a failure. */
export function mustWork(what, action) {
  try {
    return action();
  } catch (error) {
    if (isRefusal(error)) throw new Error(`${what} was refused: ${error.message}`);
    throw error;
  }
}

export function assertThat(condition, complaint) {
  if (!condition) throw new Error(complaint);
}

/** Throws unless an array has as many values as its shape says. */
export function checkLength({ dtype, shape, data }) {
  const length = shape.reduce((product, size) => product * size, dtype === "complex64" ? 2 : 1);
  assertThat(data.length === length, `An array of [${shape}] was accepted with ${data.length} values.`);
}
