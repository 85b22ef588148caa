import { execFileSync } from "node:child_process";
import { compile, jit, np, spec } from "tracefuse";
import { afterEach, describe, expect, test, vi } from "vitest";
import { WasmModule } from "../../compiler/codegen-wasm/binaryen/builder.ts";
import { temporaryFolder } from "../support/folders.js";

// Integer products through the relaxed dot product of bytes, which hosts take in different ways.

const COLUMNS = 43;
const noise = (i) => (Math.imul(i + 1, 0x9e3779b1) ^ Math.imul(i >> 3, 0x85ebca6b)) >>> 12;

/** A product of `depth` terms, with the extreme codes side by side in its first column. */
function layerOf(depth, dtype = "uint8") {
  const codes = new Int8Array(depth * COLUMNS).map((_, i) => (i % COLUMNS === 0 ? -128 : noise(i)));
  const zeros = new Int8Array(COLUMNS).map((_, i) => noise(5 * i));
  const stored = np.array(codes).reshape(depth, COLUMNS);
  const centred = (x, zero) => x.astype("int32").sub(zero.astype("int32"));
  const times = (x, zero) => centred(x, zero).matmul(centred(stored, np.array(zeros)));
  function wanted([x, [zero]]) {
    const sums = new Int32Array((x.length / depth) * COLUMNS);
    for (let i = 0; i < x.length; i++) {
      for (let column = 0; column < COLUMNS; column++)
        sums[Math.floor(i / depth) * COLUMNS + column] +=
          (x[i] - zero) * (codes[(i % depth) * COLUMNS + column] - zeros[column]);
    }
    return [...sums];
  }
  const Bytes = dtype === "uint8" ? Uint8Array : Int8Array;
  const lowest = dtype === "uint8" ? 0 : -128;
  const inputs = [
    [70, 0],
    [4, 255],
    [11, 77],
    [3, 77],
    [8, 128],
  ].map(([rows, zero]) => [
    new Bytes(rows * depth).map((_, i) => lowest + (i < 4 ? 255 : i < 8 ? 0 : noise(3 * i) % 256)),
    Bytes.of(lowest + zero),
  ]);
  const specs = [spec(dtype, ["n", depth]), spec(dtype, [1])];
  const compiled = jit(times, { specs });
  const got = ([x, zero]) => [...compiled(np.array(x).reshape(-1, depth), np.array(zero)).data()];
  return { times, got, wanted, inputs, specs };
}

/** The relaxed dot product in plain SIMD. It reads `second` by `sign`, and may saturate each pair of products. */
const emulated = (sign, saturates) =>
  function (first, second, sums) {
    const name = `emulated_dot_${saturates}`;
    if (!this.has(name)) {
      this.defineTyped(name, ["v128", "v128", "v128"], "v128", ([a, b, c], local) => {
        const low = local("v128");
        const high = local("v128");
        const pairs = (half) => {
          const widened = (x, as) => this.op(`i16x8.extend_${half}_i8x16_${as}`, this.get(x));
          return this.op("i32x4.dot_i16x8_s", widened(a, "s"), widened(b, sign));
        };
        const lanes = (start) => {
          const bytes = Array.from({ length: 16 }, (_, i) => 8 * (i >> 2) + 4 * start + (i & 3));
          return this.op("i8x16.shuffle", this.get(low), this.get(high), bytes);
        };
        const quads = saturates
          ? this.op("i32x4.extadd_pairwise_i16x8_s", this.op("i16x8.narrow_i32x4_s", this.get(low), this.get(high)))
          : this.op("i32x4.add", lanes(0), lanes(1));
        return [this.set(low, pairs("low")), this.set(high, pairs("high")), this.op("i32x4.add", quads, this.get(c))];
      });
    }
    return this.call(name, [first, second, sums], "v128");
  };

afterEach(() => vi.restoreAllMocks());

describe.each([
  [37, "uint8"],
  [64, "int8"],
  [150, "uint8"],
])("a product of %i terms of %s is exact", (depth, dtype) => {
  test.each([
    ["unsigned, as x64 with VNNI does", emulated("u", false)],
    ["signed, as arm64 does", emulated("s", false)],
    ["unsigned and saturates, as x64 without VNNI does", emulated("u", true)],
    ["signed and saturates", emulated("s", true)],
  ])("on a host that reads bytes as %s", (_, instruction) => {
    vi.spyOn(WasmModule.prototype, "choosesRelaxed").mockReturnValue(true);
    const dot = vi.spyOn(WasmModule.prototype, "addByteProducts").mockImplementation(instruction);
    const { got, wanted, inputs } = layerOf(depth, dtype);
    for (const input of inputs) expect(got(input)).toEqual(wanted(input));
    expect(dot).toHaveBeenCalled();
  });
});

test.each(["u", "s"])("the dot product is used where it is exact (%s)", (sign) => {
  const exact = emulated(sign, false);
  vi.spyOn(WasmModule.prototype, "choosesRelaxed").mockReturnValue(true);
  // This passes the module's test, whose sums start at zero, and spoils every longer sum.
  vi.spyOn(WasmModule.prototype, "addByteProducts").mockImplementation(function (first, second, sums) {
    return exact.call(this, first, second, this.op("i32x4.neg", sums));
  });
  const { got, wanted, inputs } = layerOf(64);
  for (const input of inputs.slice(0, 3)) expect(got(input)).not.toEqual(wanted(input));
});

test.each(["u", "s"])("a tile is exact while its compiler is less so than the probe's (%s)", (sign) => {
  vi.spyOn(WasmModule.prototype, "choosesRelaxed").mockReturnValue(true);
  const defineTyped = WasmModule.prototype.defineTyped;
  const defining = [];
  vi.spyOn(WasmModule.prototype, "defineTyped").mockImplementation(function (name, ...rest) {
    defining.push(name);
    defineTyped.call(this, name, ...rest);
    defining.pop();
  });
  const probes = [];
  vi.spyOn(WasmModule.prototype, "addByteProducts").mockImplementation(function (...operands) {
    const inProbe = defining.includes("second_operand_extreme");
    probes.push(inProbe);
    return emulated(sign, !inProbe).apply(this, operands);
  });
  const { got, wanted, inputs } = layerOf(64);
  for (const input of inputs) expect(got(input)).toEqual(wanted(input));
  expect(probes).toContain(true);
});

test("an artefact gives the same sums with this host's relaxed SIMD and without", async () => {
  const { times, wanted, inputs, specs } = layerOf(151);
  const { files } = await compile(times, specs, { name: "times", threads: 2 });
  const main = `import { load } from "./times.js";
    const model = await load();
    const inputs = ${JSON.stringify(inputs.map(([x, zero]) => [[...x], [...zero]]))};
    console.log(JSON.stringify(inputs.map((input) => [...model.times(...input.map((x) => Uint8Array.from(x))).data])));`;
  const cwd = temporaryFolder({ ...files, "package.json": '{ "type": "module" }', "main.js": main });
  // Node 20 has relaxed SIMD behind a flag that later versions refuse.
  const relaxed = Number.parseInt(process.versions.node, 10) < 21 ? [["--experimental-wasm-relaxed-simd"]] : [];
  for (const flags of [[], ...relaxed]) {
    const output = execFileSync(process.execPath, [...flags, "main.js"], { cwd, encoding: "utf8" });
    expect(JSON.parse(output)).toEqual(inputs.map(wanted));
  }
});
