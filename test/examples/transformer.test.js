import { execFileSync } from "node:child_process";
import { fileURLToPath } from "node:url";
import { jit, lax, np, random } from "tracefuse";
import { expect, test } from "vitest";
import { decode, emptyCache, initialWeights, predict } from "../../examples/transformer/model.ts";
import { temporaryFolder } from "../support/folders.js";
import { CLOSE, expectTensor } from "../support/tensors.js";

test("decoding with the cache gives the logits of the whole sequence", async () => {
  const weights = initialWeights(random.key(0), 11);
  const tokens = np.remainder(np.arange(20).mul(7), 11);
  const step = (cache, [token, position]) => decode(weights, cache, token, position).toReversed();
  const cached = jit(() => lax.scan(step, emptyCache(), [tokens, np.arange(20)])[1])();
  await expectTensor(cached, { shape: [20, 11], data: jit(predict)(weights, tokens.get(null)).data() }, CLOSE);
});

test("the example learns a sentence, and samples it", () => {
  const text = "the quick brown fox jumps over the lazy dog, and then ".repeat(20);
  const cwd = temporaryFolder({ "text.txt": text });
  const main = fileURLToPath(new URL("../../dist/examples/transformer/main.js", import.meta.url));
  const samples = execFileSync(process.execPath, [main, "text.txt", "120"], {
    cwd,
    encoding: "utf8",
    stdio: "pipe",
  }).split("\n");
  expect(samples.slice(0, 5).filter((line) => line.length === 64 && text.includes(line)).length).toBeGreaterThanOrEqual(
    3,
  );
});
