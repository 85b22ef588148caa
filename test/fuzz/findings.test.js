import { compile, grad, jit, lax, nn, np, spec } from "tracefuse";
import { describe, expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { targets } from "../support/targets.js";

// Programs that the fuzzer found wrong, each with the value that it must give.

const ramp = (length) => Float32Array.from({ length }, (_, i) => i);

describe.each(targets)("on %s", (target) => {
  describe("a value that is overwritten whole by an older one is not made in that one's place", () => {
    const square = () => np.array(ramp(64), { shape: [8, 8] });
    const overwritten = (y, old) => lax.dynamicUpdateSlice(y.matmul(y), old, [0, 0]);

    test("when the older one is donated", async () => {
      const f = jit(overwritten, { target, donateArgnums: 1 });
      expect(await f(np.ones([8, 8]), square()).read()).toEqual(ramp(64));
    });

    test("when the older one is the state of a loop", async () => {
      const f = jit((y, x) => lax.foriLoop(0, 2, (i, old) => overwritten(y.add(i), old), x), { target });
      expect(await f(np.ones([8, 8]), square()).read()).toEqual(ramp(64));
    });
  });

  test.each(["int8", "uint8", "int16", "uint16"])(
    "the least or greatest of no %s is the initial value",
    async (dtype) => {
      const f = (x) => [np.min(x, { axis: 1, initial: 5 }), np.max(x, { axis: 1, initial: dtype[0] === "i" ? -5 : 0 })];
      for (const specs of [undefined, [spec(dtype, [2, "n"])]]) {
        const [least, greatest] = jit(f, { target, specs })(np.zeros([2, 0], { dtype }));
        expect([...(await least.read())]).toEqual([5, 5]);
        expect([...(await greatest.read())]).toEqual(dtype[0] === "i" ? [-5, -5] : [0, 0]);
      }
    },
  );

  test("a named size that meets a narrow integer is refused where it would wrap", async () => {
    const f = jit((x) => x.less(x.size).sum(), { target, specs: [spec("uint8", ["n"])] });
    expect([...(await f(new Uint8Array(255).fill(200)).read())]).toEqual([255]);
    expect(() => f(new Uint8Array(256).fill(200))).toThrow("255 >= n, but got n = 256");
  });

  test("a small loop may update an empty tensor at a symbolic number of places", async () => {
    const f = (x, at) => lax.foriLoop(0, 3, (_, [v, count]) => [v.at(at).add(1), count.add(2)], [x, 0]);
    const specs = [null, spec("int32", ["n"])];
    const byColumns = (x, at) => lax.foriLoop(0, 3, (_, [v, n]) => [v.at(":", at).add(1), n.add(2)], [x.T, 0]);
    for (const g of [f, byColumns]) {
      const [v, count] = jit(g, { target, specs })(np.zeros([4, 0]), Int32Array.of(1, 2));
      expect([v.size, ...(await count.read())]).toEqual([0, 6]);
    }
  });
});

test("an artefact widens uint32 to int64 without a sign, and int32 with one", async () => {
  const widen = (x, y) => [x.astype("int64"), y.astype("int64")];
  const model = await loadFiles(await compile(widen, [spec("uint32", [2]), spec("int32", [2])]));
  const [unsigned, signed] = model.widen(Uint32Array.of(2 ** 32 - 1, 2 ** 31), Int32Array.of(-1, -(2 ** 31)));
  expect([...unsigned.data, ...signed.data]).toEqual([2n ** 32n - 1n, 2n ** 31n, -1n, -(2n ** 31n)]);
});

test("the sigmoid of float64 keeps its subnormal results, eagerly and compiled", () => {
  const x = np.array([-720, -745, -746], { dtype: "float64" });
  for (const f of [nn.sigmoid, jit(nn.sigmoid)]) expect(f(x).toArray()).toEqual([2.0322308024e-313, 5e-324, 0]);
});

test("an artefact widens the bits of a float with a sign only if they are read as signed", async () => {
  const widen = (x, dtype) => lax.bitcastConvertType(x, dtype).astype("int64");
  const both = (x, y) => [widen(x, "uint32"), widen(y, "int32")];
  const model = await loadFiles(await compile(both, [spec("float32", [2]), spec("float32", [2])]));
  const [unsigned, signed] = model.both(Float32Array.of(-1, -0), Float32Array.of(-1, -0));
  expect([...unsigned.data, ...signed.data]).toEqual([0xbf800000n, 2n ** 31n, -0x40800000n, -(2n ** 31n)]);
});

test.each(["set", "add", "mul", "min", "max"])("updates that %s into an empty axis have no slope", (method) => {
  const total = (x, updates) =>
    x
      .at(np.array([0, 1], { dtype: "int32" }))
      [method](updates)
      .sum();
  const slopes = grad(total, { argnums: [0, 1] });
  for (const f of [slopes, jit(slopes)]) {
    const [x, updates] = f(np.zeros([0, 3]), np.ones([2, 3]));
    expect([x.shape, [...updates.data()]]).toEqual([
      [0, 3],
      [0, 0, 0, 0, 0, 0],
    ]);
  }
});
