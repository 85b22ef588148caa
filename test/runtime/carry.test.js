import { readFileSync } from "node:fs";
import { join } from "node:path";
import { checkNumerics, compile, np, spec, trace } from "tracefuse";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { callCli, spawnCli, useFolders } from "../support/cli.js";
import { targets } from "../support/targets.js";

const vector = spec("float32", ["n"]);
const folderWith = useFolders();

/** The state of a prepared call as plain arrays. */
async function stateOf(call, ...names) {
  await call.readState?.();
  return names.map((name) => [...call.inputs[name]]);
}

describe.each(targets.filter((target) => target !== "interpreter"))("carried state on %s", (target) => {
  const build = async (f, args, carry) => (await loadFiles(await compile(f, args, { target, carry })))[f.name];

  test("each prepared call has its own, reset zeroes it, and a plain call is pure", async () => {
    const count = (state, i) => {
      const bins = state.bins.at(i).add(1);
      return { state: { bins, calls: state.calls.add(1) }, total: bins.sum() };
    };
    const method = await build(count, [{ bins: vector, calls: spec("int32", []) }, 0], { state: "state" });
    const a = method.prepare({ n: 3 });
    const b = method.prepare({ n: 2 });
    b.inputs["state.bins"].set([10, 20]);
    for (const i of [0, 2, 2]) {
      a.inputs.i[0] = i;
      await a.run();
    }
    await Promise.all([b.run(), b.run()]);
    const bins = Float32Array.of(5, 5);
    expect([...(await method({ bins, calls: 0 }, 1)).state.bins.data]).toEqual([5, 6]);
    expect([...bins]).toEqual([5, 5]);
    expect(a.outputs.total[0]).toBe(3);
    expect(await stateOf(a, "state.bins", "state.calls")).toEqual([[1, 0, 2], [3]]);
    expect([...a.outputs["state.bins"]]).toEqual([1, 0, 2]);

    a.inputs["state.bins"][0] = 100;
    await a.run();
    expect(a.outputs.total[0]).toBe(103);
    a.reset();
    await a.run();
    expect(await stateOf(a, "state.bins", "state.calls")).toEqual([[0, 0, 1], [1]]);
    expect(await stateOf(b, "state.bins", "state.calls")).toEqual([[12, 20], [2]]);
  });

  test("states may change places", async () => {
    const fibonacci = (a, b) => [b, a.add(b)];
    const call = (await build(fibonacci, [vector, vector], { "output.0": "a", "output.1": "b" })).prepare({ n: 1 });
    call.inputs.b[0] = 1;
    for (let i = 0; i < 10; i++) await call.run();
    expect(await stateOf(call, "a", "b")).toEqual([[55], [89]]);

    const swap = (pair) => [pair[1], pair[0]];
    const other = (await build(swap, [[vector, vector]], { output: "pair" })).prepare({ n: 1 });
    other.inputs["pair.0"][0] = 1;
    for (let i = 0; i < 3; i++) await other.run();
    expect(await stateOf(other, "pair.0", "pair.1")).toEqual([[0], [1]]);
  });

  test("a run that fails a check leaves it as it was", async () => {
    const add = (sums, x) => checkNumerics(sums.at(0).add(x), "sums");
    const call = (await build(add, [vector, 0], { output: "sums" })).prepare({ n: 1 });
    const run = async (x) => {
      call.inputs.x[0] = x;
      await call.run();
    };
    await run(2);
    await expect(run(Number.NaN)).rejects.toMatchObject({ code: "check-failed" });
    await run(3);
    expect(await stateOf(call, "sums")).toEqual([[5]]);
  });

  test("without any, reset does nothing", async () => {
    const negate = (x) => x.neg();
    const call = (await build(negate, [vector])).prepare({ n: 1 });
    call.inputs.x[0] = 2;
    call.reset();
    await call.run();
    expect(call.outputs.output[0]).toBe(-2);
  });
});

test("on wasm an updated state is one piece of memory", async () => {
  const write = (cache, i) => cache.at(i).set(1);
  const model = await loadFiles(await compile(write, [vector, 0], { carry: { output: "cache" } }));
  const { inputs, outputs } = model.write.prepare({ n: 1000 });
  expect(outputs.output.byteOffset).toBe(inputs.cache.byteOffset);
});

test.each([
  [{ nothing: "x" }, "invalid-option", "the outputs {"],
  [{ same: "nothing" }, "invalid-option", "the inputs {x, tree.a, tree.b, rate}"],
  [{ same: 1 }, "invalid-option", "must name an input"],
  ["same=x", "invalid-option", "must name an input"],
  [{ same: "x", "tree.a": "x" }, "invalid-option", "carried already"],
  [{ tree: "tree" }, "tree-mismatch", "{tree.a} against {tree.a, tree.b}"],
  [{ whole: "x" }, "dtype-mismatch", "int32[n] and the input float32[n]"],
  [{ longer: "x" }, "shape-mismatch", "float32[2*n]"],
  [{ total: "rate" }, "dtype-mismatch", "which is a number"],
])("the carry %j is refused", async (carry, code, message) => {
  const f = (x, tree, rate) => ({
    same: x,
    whole: x.astype("int32"),
    longer: np.concatenate([x, x]),
    total: x.sum().mul(rate),
    tree: { a: tree.a },
  });
  const compiling = compile(f, [vector, { a: vector, b: vector }, 0], { carry });
  await expect(compiling).rejects.toMatchObject({ code, message: expect.stringContaining(message) });
});

describe("the command line", () => {
  test("an unknown or malformed --carry is wrong usage", async () => {
    const folder = folderWith({ "f.ir": String(trace((x) => x.neg(), [vector])) });
    expect(await callCli(folder, "compile f.ir --out out --carry output=x")).toMatchObject({ status: 0 });
    for (const carry of ["output", "output=y", "output=x --carry output=x"]) {
      expect(await callCli(folder, `compile f.ir --out out --carry ${carry}`)).toMatchObject({ status: 2 });
    }
  });

  test("a model trains without the compiler", async () => {
    const folder = folderWith();
    const flags = "--function train --function loss --function curvature --carry params=params --carry state=state";
    expect(await spawnCli(folder, `compile fit.ts --inline --out out ${flags}`)).toMatchObject({ status: 0 });
    const model = await loadFiles({ files: { "fit.js": readFileSync(join(folder, "out/fit.js"), "utf8") } });
    const { inputs, run } = model.train.prepare({ n: 3 });
    inputs.x.set([-1, 0, 1]);
    inputs.y.set([-5, -2, 1]);
    run();
    // Whatever the gradient, the first step of Adam is as long as the learning rate.
    expect([inputs["params.w"][0], inputs["params.b"][0]]).toEqual([expect.closeTo(0.1, 5), expect.closeTo(-0.1, 5)]);
    for (let i = 0; i < 500; i++) run();
    const params = { w: inputs["params.w"], b: inputs["params.b"] };
    expect([params.w[0], params.b[0]]).toEqual([expect.closeTo(3, 3), expect.closeTo(-2, 3)]);
    expect(model.loss(params, inputs.x, inputs.y).data[0]).toBeLessThan(1e-6);
    expect(model.curvature(2).data[0]).toBeCloseTo(12);
    expect(readFileSync(join(folder, "out/fit.d.ts"), "utf8")).toContain("carries params.w into params.w");

    const batched = await spawnCli(folder, "ir fit.ts --function cubes");
    expect(batched).toMatchObject({ status: 1, stderr: expect.stringContaining("missing-annotation") });
  });
});
