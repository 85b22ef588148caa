import { createHash } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { compile, np } from "tracefuse";
import { readSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { readIrFiles } from "../../cli/files/ir.ts";
import { DTYPES } from "../../compiler/ir/dtype.ts";
import { allOperations } from "../../compiler/ir/operations.ts";
import { IR_VERSION } from "../../compiler/ir/text/printer.ts";
import { PRIMITIVES } from "../../compiler/ops/index.ts";
import { evaluateArtefact } from "../support/artefacts.js";
import { callCli } from "../support/cli.js";
import { temporaryFolder } from "../support/folders.js";
import { CLOSE, EXACT, expectTensor, valuesOf } from "../support/tensors.js";

const root = fileURLToPath(new URL("../fixtures/formats", import.meta.url));
const read = (file, encoding) => readFileSync(join(root, file), encoding);
const files = readdirSync(root, { withFileTypes: true })
  .filter((entry) => entry.isDirectory())
  .flatMap(({ name }) => readdirSync(join(root, name)).map((file) => `${name}/${file}`));
const versionsUpTo = (last) => Array.from({ length: last }, (_, i) => i + 1);

test("no stored file has changed or gone", () => {
  const sums = files.map((file) => `${createHash("sha256").update(read(file)).digest("hex")}  ${file}`);
  expect(sums.sort()).toEqual(read("SHA256SUMS", "utf8").trim().split("\n").sort());
});

describe("stored IR text", () => {
  /** Only passes after the optimized stage make these. */
  const NOT_STORED =
    "block_prefixes radix_sort smallest_positions rank_positions true_positions fft_stage fft_mirror repeat empty take_row put_row".split(
      " ",
    );
  const texts = files.filter((file) => file.endsWith(".ir"));
  const graphOf = (file) => readIrFiles(join(root, file), read(file, "utf8"));

  test.each(versionsUpTo(IR_VERSION))("of version %i is there at both stages", (version) => {
    for (const stage of ["traced", "optimized"]) {
      const headers = texts
        .filter((file) => file.endsWith(`.${stage}.ir`))
        .map((file) => read(file, "utf8").split("\n")[0]);
      expect(headers).toContain(`tracefuse-ir ${version}`);
    }
  });

  test("holds every op and every dtype that can be stored", () => {
    const graphs = texts.filter((file) => file.startsWith(`ir-${IR_VERSION}/`)).map(graphOf);
    const kinds = new Set(graphs.flatMap(allOperations).map(({ kind }) => kind));
    const missing = [...PRIMITIVES.keys()].filter((kind) => !kinds.has(kind)).sort();
    expect(missing, "A new op needs a stored file, as CONTRIBUTING.md shows").toEqual(NOT_STORED.sort());
    const dtypes = new Set(graphs.flatMap(({ parameters }) => parameters).map(({ type }) => type.dtype));
    expect([...dtypes].sort()).toEqual(Object.keys(DTYPES).sort());
  });

  test("keeps its names, lines and conditions", () => {
    const text = String(graphOf("ir-1/regions.traced.ir"));
    expect(text).toContain('name("dense layer/matmul") loc(regions.ts:15:71)');
    expect(text).toContain('require batch == $"p2o.size"');
    expect(text).toContain("gradient_of(");
  });

  // The optimized text is what a compiler is given in any case, so the traced one need only be interpreted.
  test.each(texts)("%s gives the results that it gave", async (file) => {
    const [stem, stage] = file.split(".");
    const out = join(temporaryFolder(), "y.safetensors");
    const target = stage === "traced" ? "interpreter" : "wasm";
    const { status, stderr } = await callCli(
      root,
      `run ${file} --input ${stem}.inputs.safetensors --target ${target} --out ${out}`,
    );
    expect(status, stderr).toBe(0);
    const [got, wanted] = [readFileSync(out), read(`${stem}.results.safetensors`)].map((bytes) =>
      readSafetensors(bytes),
    );
    expect(Object.keys(got).sort()).toEqual(Object.keys(wanted).sort());
    for (const [name, tensor] of Object.entries(wanted)) {
      const { dtype, shape } = tensor;
      const rounds = /float|complex/.test(dtype) && !stem.endsWith("dtypes");
      await expectTensor(got[name], { dtype, shape, data: await valuesOf(tensor) }, rounds ? CLOSE : EXACT, name);
    }
  });
});

describe("a stored weights file", async () => {
  const magicOf = (bytes) => String.fromCharCode(...bytes.subarray(0, 4));
  const table = np.arange(2000);
  const built = await compile((i) => table.get(i), [np.arange(1)], { name: "new" });
  const current = Number(magicOf(built.files["new.weights.bin"]).slice(3));

  test.each(versionsUpTo(current))("of version %i is inspected, and runs with its artefact", async (version) => {
    const stem = `weights-${version}/dense`;
    const wasm = read(`${stem}.wasm`);
    const weights = read(`${stem}.weights.bin`);
    expect(magicOf(weights)).toBe(`TFW${version}`);
    const { status, stdout } = await callCli(root, `inspect ${stem}.weights.bin`);
    expect([status, stdout]).toEqual([0, expect.stringContaining(["4.8 KB", "5.2 KB"][version - 1])]);

    const model = evaluateArtefact(read(`${stem}.js`, "utf8")).loadSync({ wasm, weights });
    const third = Float32Array.from({ length: 40 }, (_, i) => Number(i === 2));
    expect([...model.predict(third).data]).toEqual(Array.from({ length: 30 }, (_, j) => (60 + j) % 7));
  });
});
