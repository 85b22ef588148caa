import { copyFileSync, existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { checkpoint, customJvp, customVjp, grad, jit, lax, nn, np, random, spec, trace, tree } from "tracefuse";
import { readSafetensors, writeNpy, writeSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { irFiles } from "../../cli/files/ir.ts";
import { inputNames, outputNames, signatureOf } from "../../compiler/ir/signature.ts";
import { process as effect } from "../../examples/gru/effect.ts";
import { logits } from "../../examples/mnist/network.ts";
import { fit } from "../../examples/oscillator/fit.ts";
import { initialWeights, predict } from "../../examples/transformer/model.ts";
import { sample } from "../../examples/transformer/sample.ts";
import { callCli, useFolders } from "../support/cli.js";

const folderWith = useFolders();
const wave = (shape, scale = 1) => {
  const length = shape.reduce((a, b) => a * b, 1);
  return np.array(
    Float32Array.from({ length }, (_, i) => scale * Math.sin(i * i + length)),
    { shape },
  );
};

async function succeed(folder, line) {
  const result = await callCli(folder, line);
  expect(result.status, result.stderr).toBe(0);
  return result;
}

describe("traced text, then opt, then run, gives what the source gives", () => {
  const ints = (values) => np.array(values, { dtype: "int32" });
  const PASSES = [
    ...["SimplifyRegions", "RemoveStopGradient", "Simplify", "MergeDuplicates", "InlineComposite", "InlineCustom"],
    ...["InlineRecomputation", "LowerControl", "EliminateDeadCode"],
  ];
  const CASES = {
    mnist() {
      const parameters = { w1: wave([784, 8], 0.1), b1: wave([8]), w2: wave([8, 10]), b2: wave([10]) };
      return [(pixels) => nn.softmax(logits(parameters, pixels)), [wave([3, 784])], [spec("float32", ["batch", 784])]];
    },
    gru: () => [effect, [wave([8]), wave([128]), 0.3]],
    oscillator: () => [fit, [wave([20])]],
    transformer() {
      const all = initialWeights(random.key(0), 20);
      const weights = { ...all, layers: all.layers.slice(0, 1) };
      const both = (prompt, key, temperature) => ({
        logits: predict(weights, prompt.reshape([1, -1])),
        text: sample(weights, prompt, key, temperature),
      });
      return [both, [ints([3, 1, 4]), random.key(1), 0.7]];
    },
    "custom derivatives, branches and nested arguments"() {
      const table = wave([40, 40]);
      const doubled = customVjp((x) => x.sin(), { fwd: (x) => [x.sin(), x], bwd: (x, g) => [g.mul(x).mul(2)] });
      const steep = customJvp(
        (x) => x.tanh(),
        ([x], [t]) => [x.tanh(), t.mul(3)],
      );
      const loss = (x) => checkpoint((y) => steep(doubled(y)).matmul(table))(x).sum();
      const f = ({ x, rates: [rate] }, steps) => [
        grad(loss)(x).mul(rate),
        { value: lax.cond(x.sum().greater(0), loss, (y) => loss(y.neg()), x), none: null },
        lax.foriLoop(0, steps, (_, y) => y.matmul(table.T).tanh(), x),
        table.reshape([1600]),
      ];
      const args = (x) => [{ x, rates: [0.1] }, ints(3)];
      return [f, args(wave([2, 40])), args(spec("float32", ["rows", 40]))];
    },
  };

  test.each(Object.keys(CASES))("%s", async (name) => {
    const [f, args, specs = args] = CASES[name]();
    // The comparison is bit for bit. On wasm, other passes may fuse the last case otherwise, which moves its last bits.
    const target = name.startsWith("custom") ? "interpreter" : "wasm";
    const graph = trace(f, specs);
    const folder = folderWith();
    for (const [path, content] of irFiles(join(folder, "source.ir"), graph)) writeFileSync(path, content);
    const inputs = tree.leaves(args).map((value, i) => {
      if (typeof value !== "number") writeFileSync(join(folder, `${i}.npy`), writeNpy(value));
      return `--input ${inputNames(signatureOf(graph))[i]}=${typeof value === "number" ? value : `${i}.npy`}`;
    });
    await succeed(folder, "ir source.ir --stage traced --out traced.ir");
    expect(readFileSync(join(folder, "traced.ir"), "utf8")).toBe(readFileSync(join(folder, "source.ir"), "utf8"));
    await succeed(folder, `opt traced.ir --passes ${PASSES} --out out/optimized.ir`);
    await succeed(folder, `run out/optimized.ir ${inputs.join(" ")} --target ${target} --out y.safetensors`);

    const results = readSafetensors(readFileSync(join(folder, "y.safetensors")));
    const got = outputNames(signatureOf(graph)).map((output) => results[output]);
    const contents = (x) => [x.dtype, x.shape, x.data()];
    expect(got.map(contents)).toEqual(tree.leaves(jit(f, { target })(...args)).map(contents));
  });
});

describe("the weights beside IR text", () => {
  const textOf = (first) => {
    const values = Array.from({ length: 2000 }, (_, i) => first + i);
    return `tracefuse-ir 1\nfunc @f() -> f32[2, 1000] {\n  %0 = const [${values}] : f32[2, 1000]\n  return %0\n}`;
  };
  async function written() {
    const folder = folderWith({ "zero.ir": textOf(0), "seven.ir": textOf(7) });
    expect((await succeed(folder, "ir zero.ir --out a.ir")).stderr).toBe("wrote a.ir\nwrote a.safetensors\n");
    return [folder, (name) => join(folder, name)];
  }
  const firstValue = ({ stdout }) => JSON.parse(stdout).output.data[0];
  async function expectRefusal(folder, line, code, text) {
    const { status, stderr } = await callCli(folder, line);
    expect([status, stderr]).toEqual([1, expect.stringContaining(`[${code}]`)]);
    expect(stderr).toContain(text);
  }

  test("are replaced with the text, stay valid when it is edited, and are compiled in", async () => {
    const [folder, path] = await written();
    await succeed(folder, "ir seven.ir --out a.ir");
    const text = readFileSync(path("a.ir"), "utf8");
    writeFileSync(
      path("a.ir"),
      text.replace("return %0", "%1 = neg %0 : f32[2, 1000]\nreturn %1").replaceAll("\n", "\r\n"),
    );
    const result = await succeed(folder, "run a.ir --json");
    expect([firstValue(result), result.stderr]).toEqual([-7, ""]);
    await succeed(folder, "compile a.ir --out out");
  });

  test("are not written for a graph that names none", async () => {
    const folder = folderWith();
    await succeed(folder, "ir add.ir --out a.ir");
    expect(existsSync(join(folder, "a.safetensors"))).toBe(false);
  });

  test("must be there", async () => {
    const [folder, path] = await written();
    rmSync(path("a.safetensors"));
    await expectRefusal(folder, "ir a.ir", "file-not-found", "a.ir needs the weights in a.safetensors");
  });

  test.each([
    [{ other: np.zeros([2, 1000]) }, "invalid-file", '"weights.0", which a.safetensors lacks'],
    [{ "weights.0": np.zeros([1000, 2]) }, "shape-mismatch", "a.safetensors has it as float32[1000, 2]"],
    [{ "weights.0": np.zeros([3]) }, "shape-mismatch", "a.safetensors has it as float32[3]"],
    [{ "weights.0": np.zeros([2, 1000], { dtype: "int32" }) }, "dtype-mismatch", "has it as int32[2, 1000]"],
  ])("must fit the text (%#)", async (weights, code, text) => {
    const [folder, path] = await written();
    writeFileSync(path("a.safetensors"), writeSafetensors(weights));
    await expectRefusal(folder, "run a.ir", code, text);
  });

  test("are never silently those of other text", async () => {
    const [folder, path] = await written();
    await succeed(folder, "ir seven.ir --out b.ir");
    copyFileSync(path("b.ir"), path("a.ir"));
    await expectRefusal(folder, "run a.ir", "invalid-file", "a.safetensors holds the weights of other IR text");
    writeFileSync(path("a.ir"), (await succeed(folder, "ir seven.ir")).stdout);
    expect((await succeed(folder, "run a.ir")).stderr).toContain("not written together with a.ir");
  });

  test("may be the user's own, which --out does not overwrite", async () => {
    const [folder, path] = await written();
    writeFileSync(path("a.safetensors"), writeSafetensors({ "weights.0": np.ones([2, 1000]) }));
    await expectRefusal(folder, "ir seven.ir --out a.ir", "write-failed", "Cannot write a.safetensors");
    expect(firstValue(await succeed(folder, "run a.ir --json"))).toBe(1);
  });
});
