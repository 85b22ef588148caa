// Loops that must not fill memory. Each makes a `step`, which is called `count` times without yielding and checks its own result.

import { compile, grad, jit, np, spec } from "../../dist/library/index.js";
import { loadArtefact } from "./paths.js";
import { assertClose, numbers } from "./values.js";

const expect = (actual, expected) => assertClose([actual], [expected]);
const squares = (x) => x.mul(x).sum();

const shapes = (make) => ({ warmUp: 200, count: 2000, megabytes: 100, make });
const calls = (make) => ({ warmUp: 50_000, count: 100_000, megabytes: 20, make });
const functions = (make) => ({ warmUp: 0, count: 20_000, make });

/** A step that passes `f` ones of a new length each time. */
const withOnes =
  (f, expected, least = 1) =>
  (i) =>
    expect(f(np.ones([least + i])).item(), expected(least + i));

const affine = () => compile((x) => x.mul(2).add(1), [spec("float32", ["n"])]).then(loadArtefact);

export const LOOPS = {
  "shapes-jit": shapes(() => withOnes(jit(squares), (n) => n)),
  "shapes-cold": { ...shapes(() => withOnes(jit(squares), (n) => n)), warmUp: 0 },
  "shapes-specs": shapes(() => withOnes(jit(squares, { specs: [spec("float32", ["n"])] }), (n) => n)),
  "shapes-eager": shapes(() => withOnes(squares, (n) => n, 2 ** 15)),
  "shapes-grad": shapes(() =>
    withOnes(
      jit((x) => grad(squares)(x).sum()),
      (n) => 2 * n,
    ),
  ),
  "shapes-weights": shapes(() => {
    const w = np.full([256, 256], 2 ** -8);
    const f = jit((x) =>
      np
        .tanh(
          x
            .reshape([-1, 1])
            .mul(np.ones([256]))
            .matmul(w),
        )
        .mean(),
    );
    return withOnes(f, () => Math.tanh(1));
  }),
  "shapes-prepared": shapes(async () => {
    const method = await affine();
    return (i) => {
      const { inputs, outputs, run } = method.prepare({ n: i + 1 });
      inputs.x[i] = i;
      run();
      expect(outputs.output[i], 2 * i + 1);
    };
  }),
  // The yardstick, without tracefuse: what the engine takes for any loop that makes small arrays.
  "calls-javascript": calls(() => (i) => expect(Float32Array.of(i, 0, 0).map((x) => x + 1)[0], i + 1)),
  "calls-tensors": calls(() => {
    const f = jit((x) => x.add(1));
    let x = np.zeros([4]);
    return (i) => {
      x = f(x);
      expect(x.data()[3], i + 1);
    };
  }),
  "calls-resident": calls(() => {
    const f = jit((x, i) => x.add(i));
    return (i) => expect(f(np.array(new Float32Array(512)), i).data()[511], i);
  }),
  "calls-dropped": calls(() => {
    const f = jit((y, i) => y.add(i));
    const x = np.zeros([1024]);
    return (i) => (i % 1000 === 0 ? expect(f(x, i).data()[0], i) : f(x, i));
  }),
  "calls-arrays": calls(() => {
    const f = jit((y, i) => y.sum().add(i));
    const x = Float32Array.of(1, 2, 3);
    return (i) => expect(f(x, i).item(), 6 + i);
  }),
  "calls-eager": calls(() => (i) => expect(np.array([i, 1]).mul(2).sum().item(), 2 * i + 2)),
  "calls-grad": calls(() => (i) => expect(grad(squares)(np.array([i])).item(), 2 * i)),
  "calls-artefact": calls(async () => {
    const method = await affine();
    return (i) => expect(method(Float32Array.of(i, 0, 0)).data[0], 2 * i + 1);
  }),
  "functions-dropped": functions(() => (i) => expect(jit((x) => x.add(i).sum())(np.ones([4])).item(), 4 * i + 4)),
  "functions-kept": functions(() => {
    const kept = [];
    const x = np.ones([4]);
    return (i) => {
      kept.push(jit((y) => y.add(i).sum()));
      for (const j of [i, i >> 1]) expect(kept[j](x).item(), 4 * j + 4);
    };
  }),
  "functions-weights": functions(() => {
    const kept = [];
    const x = np.ones([2, 16]);
    const values = numbers(16 * 16);
    const total = 2 * values.reduce((a, b) => a + b);
    return (i) => {
      const w = np.array(values.with(0, values[0] + i), { shape: [16, 16] });
      kept.push(jit((y) => y.matmul(w).sum()));
      for (const j of [i, i >> 1]) expect(kept[j](x).item(), total + 2 * j);
    };
  }),
};
