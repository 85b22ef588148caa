import { mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { float32 } from "../../zoo/harness/arrays.js";
import { checkResult, normError, spectralError } from "../../zoo/harness/check.js";
import { buildReport } from "../../zoo/harness/report.js";

const result = (values, more) => ({ outputs: { y: float32(values) }, ...more });

test("a result is refused for a wrong value, a NaN, a wrong shape, a wrong token or a third compilation", () => {
  const check = (actual) => () => checkResult(actual, result([1, -1], { tokens: [7] }), { tolerance: 1e-3 });
  expect(check(result([1.001, -1], { tokens: [7], compilations: 2 }))()).toBeCloseTo(5e-4, 6);
  expect(check(result([1.01, -1], { tokens: [7] }))).toThrow("y has an error of 0.0050");
  expect(check(result([NaN, -1], { tokens: [7] }))).toThrow("y has an error of NaN");
  expect(check(result([1], { tokens: [7] }))).toThrow("y is float32[1], but should be float32[2]");
  expect(check(result([1, -1], { tokens: [8] }))).toThrow("wrong tokens");
  expect(check(result([1, -1], { tokens: [7], compilations: 3 }))).toThrow("compiled 3 times");
});

test("the spectral error ignores a tone's phase, and sees its pitch and its loudness", () => {
  const tone = (step, phase = 0) => Float32Array.from({ length: 16384 }, (_, i) => Math.sin(step * i + phase));
  expect(normError(tone(1, Math.PI), tone(1))).toBeCloseTo(2, 4);
  expect(spectralError(tone(1, Math.PI / 2), tone(1))).toBeLessThan(0.05);
  expect(spectralError(tone(1.5), tone(1))).toBeGreaterThan(1);
  const quiet = tone(1).map((sample) => sample / 2);
  expect(spectralError(quiet, tone(1))).toBeCloseTo(0.5, 4);
});

test("each model counts once in the mean, and one that failed is listed and left out", () => {
  const engines = [
    { name: "own", role: "subject" },
    { name: "other", role: "peer" },
  ];
  const rows = (...ratios) => ratios.map((ratio) => ({ seconds: { own: 1, other: ratio } }));
  const { means, failures } = buildReport({}, engines, [
    { model: "a", engines: [], rows: rows(2) },
    { model: "b", engines: [], rows: rows(4, 16), fourBit: true },
    { model: "c", engines: [{ engine: "own", failure: "refused" }], rows: [{ seconds: { other: 1 } }] },
  ]);
  expect(means.map(({ models, ratio }) => [models, ratio])).toEqual([
    [2, 4],
    [1, 2],
  ]);
  expect(failures).toEqual([{ model: "c", engine: "own", error: "refused" }]);
});

test("a download that breaks off or is refused leaves nothing in the cache, and a whole one is kept", async () => {
  const cache = mkdtempSync(join(tmpdir(), "zoo-cache-"));
  const server = createServer(({ url }, response) => {
    response.writeHead(url === "/missing" ? 404 : 200, { "content-length": 4 });
    if (url === "/broken") response.write("ab", () => response.destroy());
    else response.end("abcd");
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  vi.stubEnv("TRACEFUSE_ZOO", cache);
  onTestFinished(() => {
    vi.unstubAllEnvs();
    server.close();
    rmSync(cache, { recursive: true });
  });
  const { cachedFolder, download } = await import("../../zoo/cache/files.js");
  const get = (path) =>
    cachedFolder("model", (folder) => download(`http://127.0.0.1:${server.address().port}/${path}`, join(folder, "x")));

  await expect(get("broken")).rejects.toThrow("/broken");
  await expect(get("missing")).rejects.toThrow("answered 404");
  expect(readdirSync(cache)).toEqual([]);
  await get("whole");
  expect(readFileSync(join(await get("missing"), "x"), "utf8")).toBe("abcd");
});
