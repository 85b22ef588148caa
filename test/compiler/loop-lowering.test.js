import { checkNumerics, compile, grad, jit, lax, nn, np, spec, trace, tree } from "tracefuse";
import { describe, expect, test } from "vitest";
import { programOf } from "../../compiler/pipeline.ts";
import { stageText } from "../../compiler/stages.ts";
import { loadFiles } from "../support/artefacts.js";
import { targets } from "../support/targets.js";
import { CLOSE, expectTensor, sample, tensorFrom } from "../support/tensors.js";

const f32 = (...shape) => spec("float32", shape);
const int = (value) => np.array(value, { dtype: "int32" });
const program = (f, args, options = {}) => programOf(trace(f, args), options);

/** Each is a function of a vector of 4, which stays in locals, and of one of 40, which does not. */
const PROGRAMS = {
  "state that swaps": (x) => lax.foriLoop(0, 5, (_, [a, b]) => [b, a.add(b)], [x, x.mul(2)]),
  "state that passes through or is shared": (x) => lax.foriLoop(0, 3, (_, [a, b]) => [a, a.add(b), a], [x, x, x]),
  "old state that is read after its update": (x) =>
    lax.foriLoop(0, 4, (i, [a, total]) => [a.at(i).set(9), total.add(a.sum())], [x, np.zeros([])]),
  "an initial state that is needed afterwards": (x) => {
    const start = x.exp();
    return lax.foriLoop(0, 4, (i, a) => a.at(i).add(start.get(i.add(1))), start).add(start);
  },
  "a scan in reverse, with reductions and products": (x) =>
    lax.scan((h, row) => [nn.softmax(h.mul(row)), [h.matmul(row), h.argmax()]], x, np.stack([x, x.neg(), x.square()]), {
      reverse: true,
    }),
  "no trips at all": (x) => lax.scan((h, row) => [h.add(row), h], x, np.zeros([0, x.size])),
  "nested loops that restart from outer state": (x) =>
    lax.foriLoop(0, 3, (i, a) => lax.foriLoop(0, 2, (j, _) => a.at(i.add(j)).add(1), a), x),
  "a while loop around a branch": (x) =>
    lax.whileLoop(
      ([i]) => i.less(6),
      ([i, a]) => [i.add(1), lax.switch(i.sub(1), [(v) => v.at(0).add(1), (v) => v.mul(2), (v) => v], a)],
      [int(0), x],
    ),
  "the gradient of a scan with a branch": grad((x) =>
    lax
      .scan(
        (h, t) => [
          lax.cond(
            t.greater(0),
            (v) => v.sin(),
            (v) => v.mul(x),
            h,
          ),
          null,
        ],
        x,
        np.linspace(-1, 1, { num: 20 }),
      )[0]
      .sum(),
  ),
};

describe.each(targets.filter((target) => target !== "interpreter"))("on %s", (target) => {
  describe.each([4, 40])("with a state of %i", (size) => {
    const x = tensorFrom(sample([size]));

    test.each(Object.keys(PROGRAMS))("%s", async (name) => {
      const [got, wanted] = [target, "interpreter"].map((where) =>
        tree.leaves(jit(PROGRAMS[name], { target: where })(x)),
      );
      for (const [i, leaf] of wanted.entries())
        await expectTensor(got[i], { data: leaf.data(), shape: leaf.shape }, CLOSE);
    });

    test("the check that fails first is reported, and ends a loop that would not end", async () => {
      const body = (v) => checkNumerics(checkNumerics(v, "early").mul(1e20), "late");
      const f = jit((v) => lax.whileLoop(() => np.array(true), body, v.abs().add(1)), { target });
      await expect((async () => f(x).read())()).rejects.toThrow("late : Tensor had Inf values");
    });

    test("calls keep their order around a loop whose end depends on data", async () => {
      const double = jit(
        (v) =>
          lax.whileLoop(
            (u) => u.sum().less(1000 * size),
            (u) => u.mul(2),
            v,
          ),
        { target },
      );
      const first = double(np.ones([size]));
      const second = jit((v) => v.add(1), { target })(first);
      first.dispose();
      jit((v) => v.neg(), { target })(x);
      await expectTensor(second, { data: new Array(size).fill(1025) });
    });

    test("one artefact serves any number of steps", async () => {
      const sums = (rows) => lax.scan((total, row) => [total.add(row), total.sum()], np.zeros([size]), rows)[1];
      const model = await loadFiles(await compile(sums, [f32("steps", size)], { target }));
      for (const steps of [0, 1, 30]) {
        const { data } = await model.sums(new Float32Array(steps * size).fill(1));
        expect([...data]).toEqual(Array.from({ length: steps }, (_, i) => i * size));
      }
    });
  });
});

test("a loop over small tensors is one kernel", () => {
  const f = (x, xs) => lax.scan((h, row) => [h.mul(row).tanh(), h.sum()], x, xs);
  const { kernels, slots } = program(f, [f32(3), f32(1000, 3)]);
  expect([kernels.length, slots]).toEqual([1, []]);
  expect(stageText(trace(f, [f32(3), f32(1000, 3)]), "kernels", {})).toContain("state in locals");
});

test("and so, on a GPU that binds 8 buffers, is each loop of its gradient", () => {
  const step = ([a, b, c], [p, q]) => [[b.mul(p).sin(), c.mul(a).add(q), a.mul(b).tanh()], a.mul(c)];
  const f = grad((state, xs) => lax.scan(step, state, xs)[1].square().sum(), { argnums: [0, 1] });
  const { steps, kernels } = program(
    f,
    [
      [f32(), f32(), f32()],
      [f32(500), f32(500)],
    ],
    { target: "webgpu" },
  );
  expect([steps.length, kernels.filter(({ kind }) => kind === "routine").length]).toEqual([kernels.length, 2]);
});

describe("an update costs its own size", () => {
  const touchesAll = ({ outer }) => outer.some(({ extent }) => extent >= 1000);
  const step = (i, cache) => lax.dynamicUpdateSlice(cache, cache.get(i).add(1).reshape([1, 32]), [i.add(1), 0]);

  test.each([
    ["in a loop", (cache) => lax.foriLoop(0, 99, step, cache)],
    [
      "in a delay line",
      (cache) =>
        lax.foriLoop(
          0,
          99,
          (i, [line, last]) => {
            const old = line.get(i);
            return [line.at(i).set(last), old.add(last)];
          },
          [cache, np.ones([32])],
        ),
    ],
    [
      "in a branch in a loop",
      (cache) =>
        lax.foriLoop(
          0,
          99,
          (i, c) =>
            lax.cond(
              i.greater(3),
              (u) => u.at(i).add(1),
              (u) => u,
              c,
            ),
          cache,
        ),
    ],
  ])("%s: the state is copied once, on the way in", (_, f) => {
    const { steps, kernels } = program(f, [f32(1000, 32)]);
    expect(kernels.filter(touchesAll)).toHaveLength(1);
    expect(steps).toContain(kernels.find(touchesAll));
  });

  test("of a donated value, unless the old one is still needed", () => {
    const donated = new Map([[1, "any"]]);
    const args = [spec("int32", []), f32(1000, 32)];
    const inPlace = program(step, args, { donated });
    expect([inPlace.kernels.some(touchesAll), inPlace.manifest.outputs[0].reuses]).toEqual([false, 1]);
    const apart = program((i, cache) => [step(i, cache), cache.sum()], args, { donated });
    expect(apart.manifest.outputs[0].reuses).toBeUndefined();
  });
});
