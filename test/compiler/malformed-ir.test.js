import { parseIR, TracefuseError } from "tracefuse";
import { expect, test } from "vitest";
import { PASS_PAIRS } from "../support/pass-pairs.js";

const wrap = (body) => `tracefuse-ir 1\nfunc @f(%x: f32[2]) -> f32[2] {\n  ${body}\n  return %x\n}\n`;

function failureOf(text) {
  try {
    parseIR(text);
  } catch (error) {
    return error;
  }
}

const FAULTS = [
  ["%0 = neg %x f32[2]", 15, 'Expected ":", but found "f32"'],
  ["%0 = neg %x : f31[2]", 17, "Expected a type such as f32[2, 3]"],
  ["%0 = neg %x : f32[2,]", 23, "Expected a size"],
  ["%0 neg %x : f32[2]", 6, 'Expected "="'],
  ["%0 = neg %y : f32[2]", 12, "%y is not defined"],
  ["%0 = const [1, x] : f32[2]", 18, "Expected a number"],
  ['%0 = check_numerics %x {message = "open} : f32[2]', 37, "Expected a string"],
  ["%0 = take_row %x, %x : f32[]", 3, "take_row"],
  ["%0 = repeat %x {constants = 0, trips = 2} : f32[2] region() { return }", 3, "operands of repeat"],
];

test.each(FAULTS)("%s", (body, column, reason) => {
  for (const text of [wrap(body), `\uFEFF${wrap(body).replaceAll("\n", "\r\n")}`]) {
    expect(failureOf(text)).toMatchObject({
      code: "invalid-ir",
      position: { line: 3, column },
      reason: expect.stringContaining(reason),
    });
  }
});

test("a byte-order mark and CRLF change nothing, the column on the first line included", () => {
  for (const { after } of PASS_PAIRS) expect(String(parseIR(`\uFEFF${after.replaceAll("\n", "\r\n")}`))).toBe(after);
  expect(failureOf("\uFEFFtracefuse-ir x").position).toMatchObject({ line: 1, column: 14 });
});

test.each([
  ["lists", `%0 = neg %x {a = ${"[".repeat(1e5)}`],
  ["sizes", `%0 = neg %x : f32[${"min(1, ".repeat(1e5)}`],
  ["regions", "checkpoint region() { ".repeat(1e4)],
  ["signatures", `signature(x = ${"{a = ".repeat(1e5)}`],
])("%s that nest without end are refused", (_, body) => {
  expect(failureOf(wrap(body))).toMatchObject({ code: "limit-exceeded", reason: expect.stringContaining("200 deep") });
});

test("a very long string, or run of comments, does not overflow the stack", () => {
  const message = "a".repeat(1e7);
  expect(failureOf(wrap(`%0 = check_numerics %x {message = "${message}"} : f32[2]`))).toBeUndefined();
  expect(failureOf(wrap("//\n".repeat(5e6)))).toBeUndefined();
});

test("whatever token is dropped or replaced, the text is read or refused with a position", () => {
  const replacements = ["", "0", "7", "-1", "1e99", "n", "%x", "%0", "[]", "null", '"s"', "bool", "f64", "}", "scan"];
  let turn = 0;
  const faults = [];
  for (const text of PASS_PAIRS.flatMap(({ before, after }) => [before.replace(/^\/\/.*/, ""), after])) {
    for (const { 0: token, index } of text.matchAll(/"[^"]*"|%?[\w.]+|\[[^[\]]*\]|\S/g)) {
      if (turn++ % 4) continue;
      const mutant = text.slice(0, index) + replacements[turn % replacements.length] + text.slice(index + token.length);
      const error = failureOf(mutant);
      const located = error instanceof TracefuseError && error.code === "invalid-ir" && error.position.column > 0;
      if (error && !located) faults.push(`${error.stack}\n${mutant}`);
    }
  }
  expect(turn).toBeGreaterThan(3000);
  expect(faults.slice(0, 3)).toEqual([]);
});
