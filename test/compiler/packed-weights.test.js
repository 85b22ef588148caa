import { compile, jit, lax, np, spec, trace } from "tracefuse";
import { expect, test } from "vitest";
import { compileForWasm } from "../../compiler/pipeline.ts";
import { weightKey } from "../../runtime/weights.ts";
import { loadFiles } from "../support/artefacts.js";

// Small whole numbers, so that every order of a sum gives the same result.
const whole = (...shape) =>
  np.array(Float32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => ((i * i) % 13) - 6)).reshape(shape);
const weightsOf = (f, x) => compileForWasm(trace(f, [x]), {}).weights;

const matrix = whole(100, 76);
const stack = whole(3, 100, 40);
const kernel = whole(24, 100, 2);
const narrow = whole(100, 12);
const stored = matrix.T.add(1);

/** A function of rows of 100, and whether its module holds nothing but panels that the host has written. */
const USES = {
  "a matrix with a ragged last panel": [(x) => x.matmul(matrix), true],
  "a transposed one": [(x) => x.matmul(stored.T), true],
  "a reversed one": [(x) => x.matmul(np.flip(matrix)), true],
  "a stack": [(x) => x.matmul(stack), true],
  "the two halves of one": [
    (x) =>
      x
        .matmul(matrix.get(":", ":40"))
        .sum()
        .add(x.matmul(matrix.get(":", "40:"))),
    true,
  ],
  "a convolution": [
    (x) =>
      lax
        .conv(np.stack([x, x.neg(), x], { axis: 2 }), kernel, [1], "VALID")
        .transpose(0, 2, 1)
        .add(1),
    undefined,
  ],
  "one that is also read as it is": [(x) => x.matmul(matrix).add(matrix.get(0)), false],
  "one in two layouts": [(x) => x.matmul(matrix).matmul(matrix.T), false],
  "one that padding would multiply": [(x) => x.matmul(narrow), false],
};

test.each(Object.keys(USES))("%s is right, and is stored once", async (name) => {
  const [f, onlyPanels] = USES[name];
  const x = whole(23, 100);
  const wanted = jit(f, { target: "interpreter" })(x).data();
  expect(jit(f)(x).data()).toEqual(wanted);
  const artefact = await compile(f, [spec("float32", ["n", 100])], { name: "m" });
  const [method] = Object.values(await loadFiles(artefact));
  expect(method(x.data()).data).toEqual(wanted);

  const weights = weightsOf(f, x);
  const sources = new Set(weights.flatMap(({ sources }) => sources.map(({ length }) => length)));
  expect(artefact.files["m.weights.bin"].length).toBeLessThan(1.125 * Math.max(...sources) + 256);
  if (onlyPanels !== undefined)
    expect(weights.every(({ layout, write }) => write && layout !== "plain")).toBe(onlyPanels);
});

test("a packed weight is the same for any number of rows, in float32, in int8 and for Winograd", () => {
  const integers = matrix.astype("int8");
  const filters = whole(32, 32, 3, 3);
  const forms = [
    [(x) => x.matmul(matrix), (n) => spec("float32", [n, 100])],
    [(x) => x.astype("int32").matmul(integers.astype("int32")), (n) => spec("int8", [n, 100])],
    [
      (x) => lax.conv(x.transpose(0, 3, 1, 2), filters, [1, 1], "SAME").transpose(0, 2, 3, 1),
      (n) => spec("float32", [n, 32, 32, 32]),
    ],
  ];
  for (const [f, specOf] of forms) {
    const [one, ...others] = [1, 7, "n"].map((n) => weightsOf(f, specOf(n)).map(weightKey));
    expect(one.some((key) => !key.startsWith("plain"))).toBe(true);
    expect(others).toEqual([one, one]);
  }
});
