import { compile, jit, np, spec } from "tracefuse";
import { loadOnnx } from "tracefuse/onnx";
import { expect, test } from "vitest";
import { loadFiles } from "../support/artefacts.js";
import { expectFailure } from "../support/errors.js";
import { runOnnx } from "../support/onnx-export.js";
import { BOOL, floats, graph, INT64, ints, modelBytes, node, port, truth } from "../support/onnx-graphs.js";
import { sample } from "../support/tensors.js";

// Models whose shapes depend on data. Each is compiled once, and must give what ONNX Runtime gives.

const f32 = (values, shape) => np.array(values, { shape });
const i64 = (values) => np.array(values, { dtype: "int64" });
const any = (...shape) => f32(sample(shape, 3).data, shape);
const X = port("x", ["n"]);
const MATRIX = port("x", ["rows", "columns"]);
const vector = (name, length) => port(name, [length], INT64);
const ZERO = floats("zero", [], [0]);
const VECTORS = [[1, -2, 3, 0, 3], [-1, 0], [2], []].map((values) => ({ x: f32(values) }));
const KEEP_POSITIVES = [node("Greater", "x,zero", "mask"), node("Compress", "x,mask", "kept")];

const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([name, x]) => [name, f(x)]));
const plain = ({ shape, data }) => ({ shape: [...shape], data: Array.from(data, (value) => Number(value) + 0) });
const stored = (x) => ({ dtype: x.dtype, shape: x.shape, data: x.data() });

async function expectLikeOnnxRuntime(main, calls) {
  const bytes = modelBytes(main);
  const model = loadOnnx(bytes);
  const specs = [Object.fromEntries(model.inputs.map(({ name, dtype, shape }) => [name, spec(dtype, shape)]))];
  const artefact = await loadFiles(await compile(model.call, specs));
  const interpreted = jit(model.call, { specs, target: "interpreter" });
  const { results: wanted } = await runOnnx(
    bytes,
    ...calls.map((inputs) => model.inputs.map(({ name }) => stored(inputs[name]))),
  );
  for (const [i, inputs] of calls.entries()) {
    const expected = wanted[i].map(plain);
    expect(Object.values(artefact.call(mapValues(inputs, stored))).map(plain)).toEqual(expected);
    expect(Object.values(interpreted(inputs)).map(stored).map(plain)).toEqual(expected);
  }
}

const one = (op, inputs, attributes, outputs = "y") =>
  graph(inputs, [node(op, inputs.map(({ name }) => name).join(), outputs, attributes)], outputs);
const withEach = (x, name, lists) => lists.map((list) => ({ x, [name]: i64(list) }));
const branch = (nodes, output, initializers) => ({ name: "branch", ...graph("", nodes, output, initializers) });

test.each([
  [
    "NonZero",
    one("NonZero", [MATRIX]),
    [f32([1, 0, 0, 2, 3, 0], [2, 3]), f32([0, 0], [1, 2]), f32([], [0, 2])].map((x) => ({ x })),
  ],
  ["Compress", graph([X], KEEP_POSITIVES, "kept", [ZERO]), VECTORS],
  ["Unique", one("Unique", [X], { sorted: 0 }, "y,first,inverse,counts"), VECTORS.slice(0, 3)],
  [
    "Range",
    one(
      "Range",
      ["start", "limit", "step"].map((name) => port(name, [], INT64)),
    ),
    [
      [0, 5, 1],
      [3, -8, -3],
      [4, 1, 2],
      [-2, 7, 4],
    ].map(([start, limit, step]) => mapValues({ start, limit, step }, i64)),
  ],
  [
    "Range of floats",
    one(
      "Range",
      ["start", "limit", "step"].map((name) => port(name, [])),
    ),
    [
      [0, 2.1, 0.5],
      [1, -1, -0.25],
      [4, 1, 2],
    ].map(([start, limit, step]) => mapValues({ start, limit, step }, f32)),
  ],
  ["TopK", one("TopK", [X, vector("k", 1)], {}, "y,places"), withEach(any(6), "k", [[2], [6], [0]])],
  [
    "Reshape",
    one("Reshape", [MATRIX, vector("to", 3)]),
    withEach(any(4, 6), "to", [
      [2, 3, 4],
      [0, -1, 2],
      [-1, 0, 1],
    ]),
  ],
  [
    "Expand",
    one("Expand", [MATRIX, vector("to", 2)]),
    [
      ...withEach(any(3, 1), "to", [
        [3, 4],
        [1, 2],
        [1, 1],
      ]),
      ...withEach(any(1, 2), "to", [[0, 1]]),
    ],
  ],
  [
    "ConstantOfShape",
    one("ConstantOfShape", [vector("to", 2)]),
    [
      [2, 3],
      [0, 4],
    ].map((to) => ({ to: i64(to) })),
  ],
  [
    "Tile",
    one("Tile", [MATRIX, vector("times", 2)]),
    withEach(any(2, 3), "times", [
      [2, 1],
      [1, 3],
      [0, 2],
    ]),
  ],
  [
    "Pad",
    one("Pad", [MATRIX, vector("pads", 4)]),
    withEach(any(3, 4), "pads", [
      [1, 0, 2, 1],
      [-1, 2, 0, -2],
    ]),
  ],
  [
    "Split",
    one("Split", [X, vector("parts", 2)], {}, "y,z"),
    withEach(any(5), "parts", [
      [2, 3],
      [5, 0],
    ]),
  ],
  ...[1, 2, -1, -3].map((step) => [
    `Slice in steps of ${step}`,
    graph([X, vector("from", 1), vector("to", 1)], [node("Slice", "x,from,to,axis,step", "y")], "y", [
      ints("axis", [1], [0]),
      ints("step", [1], [step]),
    ]),
    [-99, -3, 0, 2, 7, 2 ** 40].flatMap((from) =>
      [-(2 ** 40), -2, 0, 5, 99].map((to) => ({ x: any(7), from: i64([from]), to: i64([to]) })),
    ),
  ]),
  [
    "a broadcast between such sizes",
    graph([X], [...KEEP_POSITIVES, node("Add", "kept,x", "y")], "y", [ZERO]),
    [[1, 2, 3], [-1, 5, -2], [-1]].map((values) => ({ x: f32(values) })),
  ],
  [
    "an If whose branches differ in shape",
    graph(
      [X, port("z", ["m"])],
      [
        node("ReduceSum", "x", "total", { keepdims: 0 }),
        node("Greater", "total,zero", "rises"),
        node("If", "rises", "picked", {
          then_branch: branch([node("Neg", "x", "a")], "a"),
          else_branch: branch([node("Abs", "z", "b")], "b"),
        }),
        node("Concat", "picked,x", "y", { axis: 0 }),
      ],
      "y,picked",
      [ZERO],
    ),
    VECTORS.map(({ x }) => ({ x, z: f32([-7, 8]) })),
  ],
  [
    "an If on such a size, with a stage in a branch",
    graph(
      [X],
      [
        ...KEEP_POSITIVES,
        node("Size", "kept", "count"),
        node("Less", "count,two", "few"),
        node("If", "few", "y", {
          then_branch: branch([node("Identity", "filler", "a")], "a", [floats("filler", [3], [7, 8, 9])]),
          else_branch: branch([node("TopK", "kept,k", "best,places"), node("Unique", "best", "b")], "b", [
            ints("k", [1], [2]),
          ]),
        }),
      ],
      "y",
      [ZERO, ints("two", [], [2])],
    ),
    [...VECTORS, { x: f32([5, 1, 4]) }],
  ],
  [
    "a Loop that stacks as many entries as the data says",
    graph(
      [port("trips", [], INT64)],
      [
        node("Loop", "trips,", "y", {
          body: {
            name: "body",
            ...graph(
              [port("i", [], INT64), port("on", [], BOOL)],
              [node("Identity", "on", "still"), node("Mul", "i,i", "square")],
              [port("still", [], BOOL), port("square", [], INT64)],
            ),
          },
        }),
      ],
      "y",
    ),
    [4, 1].map((trips) => ({ trips: i64(trips) })),
  ],
  [
    "a Loop that stacks entries until its condition fails",
    graph(
      [port("x", [])],
      [
        node("Loop", ",yes,x", "last,y", {
          body: {
            name: "body",
            ...graph(
              [port("i", [], INT64), port("on", [], BOOL), port("value", [])],
              [node("Sub", "value,two", "less"), node("Greater", "less,zero", "still"), node("Neg", "value", "entry")],
              [port("still", [], BOOL), port("less", []), port("entry", [])],
            ),
          },
        }),
      ],
      "last,y",
      [ZERO, floats("two", [], [2]), truth("yes", true)],
    ),
    [7, -1].map((x) => ({ x: f32(x) })),
  ],
])("%s compiles for any data", (_, main, calls) => expectLikeOnnxRuntime(main, calls));

test.each([
  ["corners", 0, ["most", "overlap", "least"]],
  ["centres, and no score threshold", 1, ["most", "overlap"]],
])("NonMaxSuppression compiles, with %s", (_, centred, limits) => {
  const ports = { most: vector("most", 1), overlap: port("overlap", [1]), least: port("least", [1]) };
  const inputs = [
    port("boxes", ["images", "n", 4]),
    port("scores", ["images", "classes", "n"]),
    ...limits.map((name) => ports[name]),
  ];
  const call = (images, classes, count, most, overlap, least) => ({
    boxes: any(images, count, 4).abs(),
    // Rounded, so that some scores are equal.
    scores: any(images, classes, count).mul(16).round(),
    most: i64([most]),
    overlap: f32([overlap]),
    ...(limits.includes("least") && { least: f32([least]) }),
  });
  const calls = [
    call(2, 3, 90, 2 ** 40, 0.3, 0),
    call(1, 2, 40, 3, 0.1, -99),
    call(1, 1, 5, 9, 0.5, 99),
    call(1, 1, 1, 0, 0.5, 0),
    call(1, 2, 0, 4, 0.5, 0),
  ];
  return expectLikeOnnxRuntime(one("NonMaxSuppression", inputs, { center_point_box: centred }), calls);
});

test("bad sizes are errors that name the node", () => {
  const fill = jit(loadOnnx(modelBytes(one("ConstantOfShape", [vector("to", 2)]))).call);
  expectFailure(() => fill({ to: i64([2, -3]) }), "invalid-argument", /in "y".*negative/);
  expectFailure(() => fill({ to: i64([2, 2 ** 32 + 1]) }), "limit-exceeded", 'in "y"');
  expectFailure(() => fill({ to: i64([2 ** 20, 2 ** 20]) }), "out-of-memory", 'in "y"');
  const top = jit(loadOnnx(modelBytes(one("TopK", [X, vector("k", 1)], {}, "y,places"))).call);
  expectFailure(() => top({ x: any(3), k: i64([4]) }), "shape-mismatch", 'in "y"');
});

test("branches of different ranks are refused when they are compiled", async () => {
  const branches = {
    then_branch: branch([node("Neg", "x", "a")], "a"),
    else_branch: branch([node("Identity", "total", "b")], "b"),
  };
  const nodes = [
    node("ReduceSum", "x", "total", { keepdims: 0 }),
    node("Greater", "total,zero", "rises"),
    node("If", "rises", "y", branches),
  ];
  const { call } = loadOnnx(modelBytes(graph([X], nodes, "y", [ZERO])));
  await expect(compile(call, [{ x: spec("float32", ["n"]) }])).rejects.toThrow(/\(If\): One branch gives/);
});
