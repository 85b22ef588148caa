import { checkNumerics, compile, debug, lax, np, spec, trace } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { describe, expect, test } from "vitest";
import { programOf } from "../../compiler/pipeline.ts";
import { loadFiles } from "../support/artefacts.js";
import { floats, graph, INT64, modelBytes, node, port } from "../support/onnx-graphs.js";
import { targets } from "../support/targets.js";

// Each function takes a cache of n rows, a row number and a value, and fails a check if the value is NaN.

const ARGUMENTS = [spec("float32", ["n", 4]), spec("int32", []), spec("float32", [])];

const decoder = loadOnnx(
  modelBytes(
    graph(
      [port("past", [1, 2, "n", 2]), port("at", [1], INT64), port("token", [1], INT64), port("scale", [])],
      [
        node("Gather", "table,token", "row", { axis: 2 }),
        node("Mul", "row,scale", "fresh"),
        node("TensorScatter", "past,fresh,at", "present"),
      ],
      "present",
      [floats("table", [1, 2, 1, 2], [1, 1, 1, 1])],
    ),
    { opset: 24 },
  ),
);

/** With what each leaves in a row that held `old`. */
const IN_PLACE = [
  ["a check before the update", (cache, i, x) => cache.at(i).set(checkNumerics(x, "x")), (_, x) => x],
  [
    "a check that reads the updated cache",
    (cache, i, x) => {
      const next = lax.dynamicUpdateSlice(cache, np.broadcastTo(x, [1, 4]), [i, 0]);
      debug.assert(np.isfinite(next.get(i)).all(), "a finite row");
      return next;
    },
    (_, x) => x,
  ],
  [
    "updates that overlap, collide and fall outside",
    (cache, i, x) => {
      const rows = np.stack([i, i.add(1000), i]);
      const next = cache.at(i).mul(2).at(rows).add(x);
      debug.assert(np.isfinite(next.get(i)).all(), "a finite row");
      return next;
    },
    (old, x) => 2 * old + 2 * x,
  ],
  [
    "an update in a branch",
    (cache, i, x) => {
      const next = lax.cond(
        i.equal(1),
        (own) => own.at(i).add(x),
        (own) => own.at(i).set(x),
        cache,
      );
      debug.assert(np.isfinite(next.get(i)).all(), "a finite row");
      return next;
    },
    (old, x, i) => (i === 1 ? old + x : x),
  ],
];

const inLoop = (cache, i, x) => {
  const next = lax.foriLoop(0, 3, (_, own) => own.at(i).add(x), cache);
  debug.assert(np.isfinite(next.get(i)).all(), "a finite row");
  return next;
};

describe.each(targets.filter((target) => target !== "interpreter"))(
  "state in a function with checks, on %s",
  (target) => {
    /** The result takes the memory of the first argument, and no loop or temporary has a size that depends on n. */
    function expectInPlace(f, specs) {
      const program = programOf(trace(f, specs), { target, donated: new Map([[0, 0]]), rollsBack: true });
      expect(program.manifest.outputs[0].reuses).toBe(0);
      const extents = program.kernels.flatMap(({ outer, inner }) => [...outer, ...inner].map(({ extent }) => extent));
      expect([...extents, ...program.slots].filter((size) => typeof size !== "number")).toEqual([]);
    }

    async function prepared(f) {
      const step = (cache, i, x) => f(cache, i, x);
      const model = await loadFiles(await compile(step, ARGUMENTS, { target, carry: { output: "cache" } }));
      const call = model.step.prepare({ n: 3 });
      const run = async (i, x) => {
        call.inputs.i[0] = i;
        call.inputs.x[0] = x;
        await call.run();
      };
      const state = async () => {
        await call.readState?.();
        return [...call.inputs.cache];
      };
      return { call, run, state };
    }

    test.each([...IN_PLACE, ["an update in a loop", inLoop, (old, x) => old + 3 * x]])(
      "is as it was after a failure: %s",
      async (_, f, updated) => {
        const { call, run, state } = await prepared(f);
        let expected = Array.from({ length: 12 }, (_, at) => at + 1);
        call.inputs.cache.set(expected);
        const succeed = async (i, x) => {
          await run(i, x);
          expected = expected.map((old, at) => (at >> 2 === i ? updated(old, x, i) : old));
        };
        const failAt = (i) => expect(run(i, Number.NaN)).rejects.toMatchObject({ code: "check-failed" });
        await failAt(2);
        await succeed(0, 20);
        await failAt(1);
        await succeed(1, 30);
        await failAt(0);
        expect(await state()).toEqual(expected);
      },
    );

    test.each(IN_PLACE)("is updated in place, by kernels that do not grow with it: %s", async (_, f) => {
      expectInPlace(f, ARGUMENTS);
      if (target !== "wasm") return;
      const { inputs, outputs } = (await prepared(f)).call;
      expect(outputs.output.byteOffset).toBe(inputs.cache.byteOffset);
    });

    test.each([
      ["bool", 1],
      ["uint8", 1],
      ["int64", 1n],
    ])("gets back any number of rows of %s", async (dtype, one) => {
      const write = (cache, rows, x) => {
        const next = cache.at(rows).set(np.ones([], { dtype }));
        return { cache: next, total: checkNumerics(next.astype("float32").sum().mul(x), "total") };
      };
      const specs = [spec(dtype, ["n", 5]), spec("int32", ["m"]), spec("float32", [])];
      const model = await loadFiles(await compile(write, specs, { target, carry: { cache: "cache" } }));
      for (const rows of [[], [3], [6, 0, 6, 99, -2]]) {
        const { inputs, run, readState } = model.write.prepare({ n: 7, m: rows.length });
        inputs.cache.fill(one, 12, 17);
        const before = [...inputs.cache];
        inputs.x[0] = 1;
        inputs.rows.fill(99);
        await run();
        inputs.x[0] = Number.NaN;
        inputs.rows.set(rows);
        await expect(async () => run()).rejects.toMatchObject({ code: "check-failed" });
        await readState?.();
        expect([...inputs.cache]).toEqual(before);
      }
    });

    test("is updated in place by an imported decoder, whose Gather and TensorScatter check their indices", async () => {
      const step = (past, at, token, scale) => decoder.call({ past, at, token, scale }).present;
      const position = spec("int64", [1]);
      const specs = [spec("float32", [1, 2, "n", 2]), position, position, spec("float32", [])];
      expectInPlace(step, specs);
      const model = await loadFiles(await compile(step, specs, { target, carry: { output: "past" } }));
      const { inputs, run, readState } = model.step.prepare({ n: 2 });
      const write = async (at, token, scale) => {
        inputs.at[0] = at;
        inputs.token[0] = token;
        inputs.scale[0] = scale;
        await run();
      };
      await write(1n, 0n, 7);
      await expect(write(1n, 5n, 8)).rejects.toThrow("(Gather)");
      await expect(write(9n, 0n, 8)).rejects.toThrow("(TensorScatter)");
      await readState?.();
      expect([...inputs.past]).toEqual([0, 0, 7, 7, 0, 0, 7, 7]);
    });

    test.runIf(target === "webgpu")("is not updated by runs that were queued behind a failure", async () => {
      const { run, state } = await prepared(IN_PLACE[1][1]);
      await run(0, 1);
      const outcomes = await Promise.allSettled([run(1, 2), run(0, Number.NaN), run(2, 3), run(1, 4)]);
      expect(outcomes.map(({ reason }) => reason?.code)).toEqual([undefined, ...Array(3).fill("check-failed")]);
      await run(0, 5);
      expect(await state()).toEqual([5, 2, 0].flatMap((x) => Array(4).fill(x)));
    });
  },
);
