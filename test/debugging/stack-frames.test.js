import { expect, test } from "vitest";
import { userPosition } from "../../compiler/ir/location.ts";

test.each([
  ["Node", "at Module._compile (node:internal/modules/cjs/loader:1521:14)"],
  ["V8's built-in functions", "at Array.map (<anonymous>)"],
  ["Bun's built-in functions", "at map (native:1:11)"],
  ["Bun's initialisers of fields", "at new Site (unknown:1:11)"],
])("a frame of %s is not the user's", (_, frame) => {
  const stack = `Error\n    ${frame}\n    at model (/app/native:7:3)`;
  expect(userPosition(stack)).toEqual({ file: "/app/native", line: 7, column: 3 });
});
