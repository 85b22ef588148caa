import { test } from "vitest";
import { openJson } from "../cli/arrays/json.ts";
import { expectFailure } from "./support/errors.js";

test("a slip in JSON is placed by its line, whatever NaNs come before it", () => {
  const text = '{\n  "a": [NaN, NaN, NaN, NaN],\n  "b": 1,\n}\n\n\n';
  expectFailure(() => openJson(text, "x.json"), "invalid-file", /x\.json is not valid JSON: .* in line 4\.$/);
});
