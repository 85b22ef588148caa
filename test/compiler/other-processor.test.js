import { execFileSync } from "node:child_process";
import { compile, jit, np, spec } from "tracefuse";
import { expect, test } from "vitest";
import { dequantize } from "../../library/primitives/dequantize.ts";
import { temporaryFolder } from "../support/folders.js";

// Relaxed instructions differ between processors. These artefacts use each of them, and are run by the command in
// TRACEFUSE_OTHER_NODE, such as an emulator with a Node for arm64, or else by this Node.

const [COMMAND, ...FLAGS] = process.env.TRACEFUSE_OTHER_NODE?.split(" ") ?? [process.execPath];

const noise = (i) => Math.imul((i + 1) ** 2, 0x9e3779b1) >>> 20;

function filled(dtype, shape, element = noise) {
  const data = Int32Array.from({ length: shape.reduce((a, b) => a * b) }, (_, i) => element(i));
  return np.array(data).reshape(shape).astype(dtype);
}

// The extremes side by side overflow a pair of products in int16.
const extremes = (i) => (i < 300 ? 128 : i < 600 ? 255 : noise(i));
const centred = (x, zero) => x.astype("int32").sub(np.array(zero, { dtype: x.dtype }).astype("int32"));

const bytes = filled("int8", [70, 43], extremes);
const codes = filled("uint8", [160, 4, 16]);
const scales = filled("float32", [160, 4, 1]).div(4096);
const floats = filled("float32", [256, 264]).div(4096);
const fourBits = () =>
  dequantize(codes, "uint4", np.array(8, { dtype: "uint8" }), scales, { activations: "int8" }).reshape(160, 128).T;

/** Each is `[function, argument, tolerance]`. */
const CASES = {
  "a product of uint8": [(x) => centred(x, 9).matmul(centred(bytes, 3)), filled("uint8", [23, 70], extremes), 0],
  "a product of int8": [(x) => centred(x, -9).matmul(centred(bytes, 3)), filled("int8", [23, 70], extremes), 0],
  // Whole numbers that reach 127 in each block lose nothing as int8.
  "4-bit weights by int8 activations": [
    (x) => x.matmul(fourBits()),
    filled("float32", [9, 128], (i) => (i % 32 === 0 ? -127 : (noise(i) % 255) - 127)),
    1e-5,
  ],
  "a product of floats that picks its tiles": [(x) => x.matmul(floats), filled("float32", [250, 256]).div(3), 1e-5],
};

test.each(Object.keys(CASES))("%s agrees with the interpreter", { timeout: 120_000 }, async (name) => {
  const [f, x, tolerance] = CASES[name];
  const { files } = await compile(f, [spec(x.dtype, x.shape)], { name: "model" });
  const main = `import { load } from "./model.js";
    const [run] = Object.values(await load());
    const x = ${x.data().constructor.name}.from([${x.data()}]);
    for (let i = 0; i < 3; i++) run(x);
    console.log(JSON.stringify([...run(x).data]));`;
  const cwd = temporaryFolder({ ...files, "package.json": '{ "type": "module" }', "main.js": main });
  const got = JSON.parse(execFileSync(COMMAND, [...FLAGS, "main.js"], { cwd, encoding: "utf8", maxBuffer: 2 ** 24 }));
  const wanted = jit(f, { target: "interpreter" })(x).data();
  const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  expect(got).toHaveLength(wanted.length);
  expect(largest(got.map((value, i) => value - wanted[i]))).toBeLessThanOrEqual(tolerance * largest(wanted));
});
