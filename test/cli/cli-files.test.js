import { readFileSync } from "node:fs";
import { join } from "node:path";
import { np, spec, TracefuseError, trace } from "tracefuse";
import { readNpz, writeNpz, writeSafetensors } from "tracefuse/io";
import { describe, expect, test } from "vitest";
import { openCsv } from "../../cli/arrays/csv.ts";
import { openJson } from "../../cli/arrays/json.ts";
import { convertInput, fitInput } from "../../cli/inputs/convert.ts";
import { callCli, spawnCli, useFolders } from "../support/cli.js";
import { expectFailure } from "../support/errors.js";
import { npyBytes } from "../support/npy.js";

const folderWith = useFolders();
const fixture = (name) => readFileSync(new URL(`../fixtures/${name}`, import.meta.url));
const CHECKPOINT = Object.fromEntries(
  ["index", ...[0, 1, 2].map((i) => `data-0000${i}-of-00003`)].map((end) => [
    `c.${end}`,
    fixture(`checkpoints/sharded.${end}`),
  ]),
);
const dense = ({ layers: [{ w }], b }, x, k) => x.matmul(w).add(b).mul(k);
const LAYER = { layers: [{ w: spec("float32", [2, "n"]) }], b: spec("float32", ["n"]) };
const W = np.array([1, 2, 3, 4], { shape: [2, 2] });
const B = np.array([10, 20]);
const folder = folderWith({
  ...CHECKPOINT,
  "dense.ir": String(trace((p, x, k) => dense(p, x, k), [LAYER, spec("float32", ["batch", 2]), 1])),
  "p.npz": writeNpz({ "layers/0/w:0": W, b: B }),
  "named.safetensors": writeSafetensors({ p: { layers: [{ w: W }], b: B }, x: np.array([[1, 1]]), k: 2 }),
  "typo.npz": writeNpz({ "layer.0.w": W, b: B }),
  "long.npz": writeNpz({ layers: [{ w: W }, { w: W }], b: B }),
  "odd.npz": writeNpz({ layers: [{ w: W }], b: np.array([1, 2, 3]) }),
  "x.csv": Buffer.from("\ufeffleft\tright\r\n1\t1\r\n", "utf16le"),
  "x.json": '{"output":{"dtype":"float32","shape":[1,2],"data":[1,1]}}',
  "nan.npy": npyBytes("<f8", [4], Float64Array.of(Number.NaN, -1.5, 7, Number.POSITIVE_INFINITY)),
});

describe("CSV", () => {
  const read = (text, wanted) => fitInput(openCsv(text, "t.csv").read(), wanted);

  test.each([
    ["a,b\n1.5,-2\n\n3e2,4\n", ["n", 2]],
    ['Title\r\n;\r\n"a;1";b\r\n1,5;-2;\r\n300,0;4;\r\n', ["n", 2]],
    ['"1,5","-2"\n"300","4"', ["n", 2]],
    ["# saved by NumPy\n 1.5e+00  -2.0e+00\n 3.0e+02  4.0e+00\n", ["n", 2]],
    [",0,1\n0,1.5,-2\n1,300,4\n", ["n", "m"]],
    ["1.5, -2, 300, 4", ["n"]],
    ["x\n1,5\n-2\n300\n4\n", ["n", 1]],
    ["1,5\n-2,0\n300,0\n4,0\n", ["n"]],
    ["1.5|-2|300|4", ["n", 2, 2]],
  ])("%j", (text, wanted) => {
    const { data, shape } = read(text, wanted);
    expect([[...data], shape.length]).toEqual([[1.5, -2, 300, 4], wanted.length]);
  });

  test.each([
    ['"a\nb",c\n\n1,2\n3,x\n', 'line 5, column 2: "x" is not a number'],
    ["1,2x\n3,4\n", "line 1, column 2"],
    ["NA\n1\n", "line 1, column 1"],
    ["1.5,2,3\n4,,6\n", "line 2, column 2: The cell is empty"],
    ["1.5,2\n4\n", "line 2, column 2: The cell is missing"],
    ["1.5,2\n4,5,6\n", "line 2, column 3"],
    ["1,234\t5\n", "may be 1.234 or 1234"],
    ["1,5;2.5\n", "decimal commas"],
    ['1,"2\n', "never closed"],
    ["a,b\n", "no numbers"],
    ["a,b\n1,\n2,\n", "column 2: the column has no values"],
    ["x\n<0.01\n0.5\n", 'line 2, column 1: "<0.01" is not a number'],
    ["(1.5)\n2\n", "line 1, column 1"],
    ["<1e-3\n2\n", "line 1, column 1"],
    ["$1.50,$2.00\n3,4\n", "line 1, column 1"],
    ["x\nmissing\n2\n", "Line 1 is read as the header"],
    ["a,b\n\nlow,high\n3,4\n", "line 3, column 1"],
    ["a,b\nerror\n3,4\n", "line 2, column 1"],
    [`x\n${"low\n".repeat(200)}2\n`, "line 2, column 1"],
    [",a,b\nr0,,\nr1,1,2\n", "line 2, column 2: The cell is empty"],
    ['x\n1.0\n""\n2.0\n', "line 3, column 1: The cell is empty"],
    ["a,b\n,\n3,4\n", "line 2, column 1: The cell is empty"],
    ["1\t2\n\t\n3\t4\n", "line 2, column 1: The cell is empty"],
    ['"a,b\n1,2\n"3",4\n5,6\n', "line 1: a quote is never closed"],
  ])("refuses %j", (text, message) => void expectFailure(() => read(text, []), "invalid-file", message));

  test.each([
    ["a,b\n1,2\n\n3,4\n\n", undefined],
    ["x1,x2\r\r\n1,2\r\r\n3,4", undefined],
    ["Prices\na,b\n1,2\n3,4\n", "above line 2"],
    ["Prices\n\nx\n1\n2\n3\n4\n", "above line 3"],
    ["Prices,\n,\n1,2\n3,4\n", "above line 3"],
    ["timed out\n1.0,2\n3,4\n", "read line 1 of t.csv as the names"],
    ["5 kg,USD 6\n1,2\n3,4\n", "read line 1 of t.csv as the names"],
    ["x\n1\n2\n\n3\n4\n", "blank lines of t.csv, the first above line 5"],
    ["1,2\n3,4\n,\n,\n", "2 empty rows at the end"],
    [",\n1,2\n3,4\n", "above line 2"],
  ])("says what it leaves out of %j, apart from a header", (text, remark) => {
    const { data, remarks } = read(text, []);
    expect([[...data], remarks]).toEqual([[1, 2, 3, 4], remark ? [expect.stringContaining(remark)] : []]);
  });

  test("values stay exact, whatever came before them and in every block", () => {
    const table = read(`${"1\n".repeat(20_000)}16777217\n9007199254740993\n-9223372036854775807`, ["n"]);
    expect([...convertInput("x", table, "int64").slice(-4)]).toEqual([
      1n,
      16777217n,
      9007199254740993n,
      1n - 2n ** 63n,
    ]);
    expect(convertInput("x", read("1\n0.1", ["n"]), "float64")).toEqual(Float64Array.of(1, 0.1));
    expect(convertInput("x", read("1\n0.5", ["n"]), "float64")).toEqual(Float64Array.of(1, 0.5));
    expectFailure(() => convertInput("x", table, "int8"), "number-out-of-range", "16777217 (element 20000)");
    expectFailure(() => convertInput("x", read("-9223372036854775809", []), "int64"), "number-out-of-range");
  });
});

test("JSON keeps long integers and Python's NaN, and locates a fault", () => {
  const read = (text) => openJson(text, "t.json").read();
  expect(read('{"dtype":"int64","shape":[1],"data":[9007199254740993]}').data[0]).toBe(9007199254740993n);
  expect([...read('[NaN, -Infinity, "-0", 0.12345678901234566]').data]).toEqual([
    NaN,
    -Infinity,
    -0,
    0.12345678901234566,
  ]);
  expectFailure(() => read("[[1, 2], [3]]"), "invalid-file", "a list of 1 at [1]");
  for (const text of ["[1,]", "[1 2]", "[,1]", "[[1],[2]", "[1]]", "[1}"]) {
    expectFailure(() => read(text), "invalid-file", "not valid JSON");
  }
  expect([read("[[], []]").shape, read(" [ [ [1] , [2] ] ] ").shape]).toEqual([
    [2, 0],
    [1, 2, 1],
  ]);
  expectFailure(() => read("[[1, null]]"), "invalid-file", "null at [0][1]");
  expectFailure(() => read('{\n"a": [NaN, NaN, NaN, NaN],\n"b": 1,\n}\n\n\n'), "invalid-file", / in line 4\.$/);
});

test("a long run in a cell or a string is read in one pass", () => {
  expect(openCsv(`${"1".repeat(1e5)}xx\n7\n`, "t.csv").read().data[0]).toBe(7);
  expectFailure(() => openJson('\\"'.repeat(1e6), "t.json"), "invalid-file", "not valid JSON");
  expect([...openJson('{"a\\"NaN": NaN, "NaN\\\\": 1}', "t.json").entries.keys()]).toEqual(['a"NaN', "NaN\\"]);
});

test.each([
  [openCsv, 'a;"b"\n1,5;2\n3;4e1\n'],
  [openJson, '{"a":{"dtype":"int8","shape":[2],"data":[1,2]},"b":[[1],[2]]}'],
])("changed text gives a value or a coded error (%#)", (open, text) => {
  for (let at = 0; at < text.length; at++) {
    for (const character of ["", ...'",;\n 9[{-']) {
      try {
        open(text.slice(0, at) + character + text.slice(at + 1), "t");
      } catch (error) {
        expect(error).toBeInstanceOf(TracefuseError);
      }
    }
  }
});

describe("run", () => {
  const run = (flags) => callCli(folder, `run dense.ir --target interpreter --json ${flags}`);

  test.each([
    "--input named.safetensors",
    "--input p=p.npz --input x=x.csv --input k=2",
    "--input p=named.safetensors --input x=x.json --input k=named.safetensors:k",
    "--weights p=p.npz --input x=[[1,1]] --const k=2",
    "--weights p=named.safetensors --weights x=x.csv --input k=2",
    "--weights p.layers=p.npz:layers --const p.b=[10,20] --input named.safetensors",
  ])("%s", async (flags) => {
    const { stdout, stderr } = await run(flags);
    expect(JSON.parse(stdout || stderr).output).toEqual({ dtype: "float32", shape: [1, 2], data: [28, 52] });
  });

  test.each([
    ["--weights p=typo.npz", 'The nearest is "layer.0.w"'],
    ["--weights p=long.npz", "has only 1 items"],
    ["--weights p=odd.npz", "n = 3"],
    ["--weights p=x.csv", "is one tensor"],
    ["--weights q=p.npz", "no parameter of dense.ir"],
    ["--const p.b=[[1]]", "must be float32[n]"],
    ["--input x=p.npz", "x=p.npz:KEY"],
    ["--input x=p.npz:c", 'The nearest is "b"'],
  ])("refuses %s", async (flags, message) => expect((await run(flags)).stderr).toContain(message));

  test("--out writes an .npz", async () => {
    await run("--input named.safetensors --out y.npz");
    expect(readNpz(readFileSync(join(folder, "y.npz"))).output.toArray()).toEqual([[28, 52]]);
  });
});

test("a module is traced on the values of its fixed parameters, which leave the artefact", async () => {
  const model = `import type { Tensor } from "tracefuse";
    export function f(saved, x: Tensor<"float32", ["n"]>, b: Tensor<"float32", ["n"]>, times: number, negate: boolean) {
      let y = x.add(b).add(saved.grid.data()[59]);
      for (let i = 0; i < times; i++) y = y.mul(x.shape[0] * 1);
      return negate ? y.neg() : y;
    }`;
  const own = folderWith({ ...CHECKPOINT, "m.ts": model });
  const flags = "--weights saved=c --const b=[1,2] --const times=3 --const negate=true";
  expect(await spawnCli(own, `compile m.ts --out out --inline ${flags}`)).toMatchObject({ status: 0 });
  const source = readFileSync(join(own, "out/m.js")).toString("base64");
  const { f } = await (await import(`data:text/javascript;base64,${source}`)).load();
  expect([...f(Float32Array.of(0, 1)).data]).toEqual([-480, -496]);
});

describe("inspect", () => {
  const inspect = async (line) => JSON.parse((await callCli(folder, `inspect ${line} --json`)).stdout);

  test("lists a file", async () => {
    const { stdout } = await callCli(folder, "inspect p.npz");
    expect(stdout).toMatch(/^p.npz: npz, 2 tensors, 6 values, 24 B\n/);
    expect(stdout).toMatch(/layers\/0\/w:0 +float32 +\[2, 2\] +4 +16 B/);
  });

  test("shows a tensor", async () => {
    expect(await inspect("nan.npy --tensor tensor")).toMatchObject({
      nans: 1,
      infinities: 1,
      min: -1.5,
      max: "Infinity",
    });
    expect(await inspect("c.index --tensor grid")).toMatchObject({ shape: [3, 4, 5], min: 0, max: 59, bytes: 240 });
  });

  test("lists a model", async () => {
    const [{ inputs, outputs, ops }] = (await inspect("dense.ir")).functions;
    expect(inputs.map(({ name }) => name).sort()).toEqual(["k", "p.b", "p.layers.0.w", "x"]);
    expect([outputs, ops.matmul]).toEqual([[{ name: "output", dtype: "float32", shape: ["batch", "n"] }], 1]);
  });
});
