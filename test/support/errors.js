import { TracefuseError } from "tracefuse";
import { expect } from "vitest";

/** The `TracefuseError` that `action` throws. */
export function errorOf(action) {
  try {
    action();
  } catch (error) {
    expect(error).toBeInstanceOf(TracefuseError);
    return error;
  }
  return expect.fail("Nothing was thrown.");
}

export function expectFailure(action, code, message = "") {
  const error = errorOf(action);
  expect(error.message).toMatch(message);
  expect(error.code).toBe(code);
  return error;
}
