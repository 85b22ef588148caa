import { afterAll, describe, expect, test } from "vitest";
import { fuzzParser, PARSERS } from "../../fuzz/parsers/index.js";
import { Sandbox } from "../../fuzz/parsers/sandbox.js";

const sandbox = new Sandbox();
afterAll(() => sandbox.close());

test.each(Object.keys(PARSERS))("mutated inputs of %s are read, or refused with a coded error", async (name) => {
  const { accepted, refused, failures } = await fuzzParser(name, {
    sandbox,
    seed: 1,
    count: Math.max(Math.ceil(PARSERS[name].count / 4), 10),
  });
  expect(failures.map(({ seed, message }) => `seed ${seed}: ${message}`)).toEqual([]);
  // Mutations that are all accepted, or all refused, reach little.
  expect(Math.min(accepted, refused)).toBeGreaterThan(0);
});

describe("a planted fault", () => {
  const from = new URL("../fixtures/faulty-parsers.js", import.meta.url).href;
  const sandbox = new Sandbox(from, { seconds: 0.5, megabytes: 32 });
  afterAll(() => sandbox.close());
  const textOf = ({ input }) => Buffer.from(input.text).toString();

  test("is listed once, shrunk, and met again from its seed", async () => {
    const { failures } = await fuzzParser("throws", { sandbox, count: 100 });
    expect(failures).toHaveLength(1);
    expect(failures[0].message).toMatch(/^TypeError/);
    expect(textOf(failures[0])).toBe("-");
    expect((await fuzzParser("throws", { sandbox, seed: failures[0].seed, count: 1 })).failures).toEqual(failures);
  });

  test.each([
    ["hangs", "ran for more than 0.5 s"],
    ["hoards", "more than 32 MB"],
    ["reserves", "more than 32 MB"],
    ["exits", "ended with 3"],
    ["disguises", "Cannot read properties"],
  ])("that %s is reported with its input, and the run goes on", async (name, message) => {
    const { accepted, failures } = await fuzzParser(name, { sandbox, count: 4 });
    expect(failures).toMatchObject([{ seed: 2, message: expect.stringContaining(message) }]);
    expect(textOf(failures[0])).toBe("-");
    expect(accepted).toBe(3);
  });
});
