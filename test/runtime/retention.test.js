import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { execute } from "../support/cli.js";

test("a compilation keeps neither the arguments nor the caller of the call that made it", async () => {
  const script = fileURLToPath(new URL("../support/first-calls.js", import.meta.url));
  const { stdout, stderr } = await execute(".", process.execPath, ["--expose-gc", script]);
  expect(stderr).toBe("");
  expect(JSON.parse(stdout)).toEqual(["kept on purpose"]);
});
