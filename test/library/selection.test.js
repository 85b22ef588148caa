import { grad, jit, lax, np, spec, vmap } from "tracefuse";
import { describe, expect, test } from "vitest";

// Selection, counting and searching at lengths where wasm takes its own routes. Expected values come from plain JavaScript.

function randomFrom(seed) {
  let state = seed;
  return () => {
    state = (Math.imul(state, 1664525) + 1013904223) >>> 0;
    return state / 2 ** 32;
  };
}

const SPECIAL = [Number.NaN, -0, 0, Infinity, -Infinity, 1e-42, -3e38, 3e38];

/** Lists of `length` numbers, in the arrangements that trouble a selection. */
function arrangements(length) {
  const random = randomFrom(length);
  const make = (at) => Array.from({ length }, (_, i) => at(i));
  return [
    make(() => 2000 * random() - 1000),
    make(() => Math.floor(5 * random()) - 2),
    make((i) => i),
    make((i) => -i),
    make(() => 7),
    make((i) => (i === 1 ? 2e9 : 1 + random() / 1000)),
    make(() => (random() < 0.5 ? SPECIAL[Math.floor(SPECIAL.length * random())] : random() - 0.5)),
  ];
}

const ARRAYS = { float32: Float32Array, float64: Float64Array, int32: Int32Array, uint32: Uint32Array };
const compare = (x, y) => (x < y ? -1 : x > y ? 1 : Number.isNaN(x) - Number.isNaN(y));
const orderOf = (values, by = compare) => [...values.keys()].sort((i, j) => by(values[i], values[j]));
const largestFirst = (x, y) => compare(y, x) || Object.is(x, -0) - Object.is(y, -0);
const listOf = (tensor) => [...tensor.data()];

describe.each(Object.keys(ARRAYS))("a selection of %s", (dtype) => {
  test("gives the ends and the ranks of the stable order, at any length", () => {
    const select = (x, ranks) => {
      return [lax.topK(x, 3)[1], np.argsort(x).get("-3:"), np.argsort(np.roll(x, 1)).get(ranks)];
    };
    const f = jit(select, { specs: [spec(dtype, ["n"]), spec("int32", [4])] });
    for (const length of [3, 31, 95, 97, 1000, 5003]) {
      for (const numbers of arrangements(length)) {
        const values = ARRAYS[dtype].from(numbers);
        const ranks = [length >> 1, 0, length - 1, length >> 1];
        const [top, last, ranked] = f(np.array(values), np.array(Int32Array.from(ranks))).map(listOf);
        expect(top).toEqual(orderOf(values, largestFirst).slice(0, 3));
        expect(last).toEqual(orderOf(values).slice(-3));
        const rolled = orderOf([values.at(-1), ...values.slice(0, -1)]);
        expect(ranked).toEqual(ranks.map((rank) => rolled[rank]));
      }
    }
  });
});

test.each([
  [1, 300],
  [9, 300],
  [100, 300],
  [2, 50],
])("the first %i of %i in descending order are right along the first axis of a batch", (k, length) => {
  const columns = arrangements(length).map((numbers) => Float32Array.from(numbers));
  const x = np.stack(columns, { axis: 1 });
  const found = jit((a) => np.argsort(a, { axis: 0, descending: true }).get({ stop: k }).transpose())(x);
  expect(found.toArray()).toEqual(columns.map((values) => orderOf(values, (p, q) => compare(q, p)).slice(0, k)));
});

test("quantiles of rows are those of the interpreter, also under vmap and grad", () => {
  const x = np.stack(arrangements(501).map((numbers) => Float32Array.from(numbers)));
  const f = (a) => [
    np.nanquantile(a, [0, 0.3, 0.5, 1], { axis: 1 }),
    vmap((row) => np.median(row))(a),
    grad((b) => np.median(b.get(":5"), { axis: 1 }).sum())(a),
  ];
  expect(jit(f)(x).map(listOf)).toEqual(jit(f, { target: "interpreter" })(x).map(listOf));
});

test("a selection is what median, topK and a mask compile to", () => {
  const lastText = (f) => {
    let text;
    jit(f, { dump: (step) => (text = step.text) })(np.arange(1000).astype("float32"));
    return text;
  };
  expect(lastText((x) => np.median(x))).toContain("rank_positions");
  expect(lastText((x) => lax.topK(x, 5))).toContain("smallest_positions");
  expect(lastText((x) => x.get(x.greater(5)))).toContain("true_positions");
});

test("positions of a mask are cut off or filled up to their size", () => {
  const f = jit((mask) => np.flatnonzero(mask, { size: 5, fillValue: -1 }), { specs: [spec("bool", ["n"])] });
  const positions = (...values) => listOf(f(np.array(values).astype("bool")));
  expect(positions(0, 1, 1, 0, 0)).toEqual([1, 2, -1, -1, -1]);
  expect(positions(1, 1, 0, 1, 1, 1, 1, 1)).toEqual([0, 1, 3, 4, 5]);
  expect(positions()).toEqual([-1, -1, -1, -1, -1]);
});

describe("a search", () => {
  const even = (low, high, count) => Array.from({ length: count }, (_, i) => low + ((high - low) * i) / (count - 1));
  const TABLES = [
    even(0, 1, 257),
    even(-0.3, 7.1, 11),
    even(1e7, 1e7 + 8, 40),
    even(-3e38, 3e38, 9),
    even(0, 1e-42, 9),
    even(2, 2, 9),
    even(0, 3, 20).map((x) => x * x),
    [...even(0, 1, 9), Infinity],
    [...even(0, 1, 9), Number.NaN],
    [-3e38, 3e38],
    [Number.NaN],
    [],
  ].map((table) => Float32Array.from(table));

  /** Each entry, and the floats on either side of it. */
  function queriesFor(table) {
    const bits = [...new Int32Array(table.buffer)].flatMap((word) => [word - 1, word, word + 1]);
    return Float32Array.from([...new Float32Array(Int32Array.from(bits).buffer), ...SPECIAL, 0.51, -1, 100]);
  }

  test.each(["left", "right"])("from the %s counts the entries before each query, evenly spaced or not", (side) => {
    const specs = [spec("float32", ["n"]), spec("float32", ["m"])];
    const f = jit((table, queries) => np.searchsorted(table, queries, { side }), { specs });
    for (const table of TABLES) {
      const queries = queriesFor(table);
      const isBefore = (entry, query) => compare(entry, query) < (side === "left" ? 0 : 1);
      const ranks = [...queries].map((query) => table.filter((entry) => isBefore(entry, query)).length);
      expect(listOf(f(table, queries))).toEqual(ranks);
    }
  });

  test("puts a value on the edge of a histogram's bin into the bin above", () => {
    const options = { bins: 77, range: [-0.3, 7.1] };
    const edges = np.histogramBinEdges([0], options).data();
    const around = queriesFor(edges);
    const values = Float32Array.from({ length: 40_000 }, (_, i) => around[i % around.length]);
    const counts = Array.from({ length: 77 }, (_, i) => {
      return values.filter((x) => x >= edges[i] && (x < edges[i + 1] || (i === 76 && x === edges[77]))).length;
    });
    expect(listOf(np.histogram(values, options)[0])).toEqual(counts);
    expect(listOf(jit((x) => np.histogram(x, options)[0])(values))).toEqual(counts);
  });
});

test("eager ops on a new length compile nothing", () => {
  const values = Float32Array.from({ length: 90_000 }, (_, i) => (i * 7919) % 90_000);
  const x = np.array(values);
  const summarize = (count) => {
    const kept = x.get(x.less(count));
    expect(listOf(kept)).toEqual([...values.filter((value) => value < count)]);
    expect(np.median(kept).item()).toBe((count - 1) / 2);
    expect(kept.get("1:").mul(2).max().item()).toBe(2 * (count - 1));
    expect(listOf(lax.topK(kept, 2)[0])).toEqual([count - 1, count - 2]);
    expect(np.unique(kept).size).toBe(count);
  };
  summarize(40_000);
  const { Module } = WebAssembly;
  let compiled = 0;
  const construct = (target, [bytes]) => {
    compiled++;
    return new target(bytes);
  };
  WebAssembly.Module = new Proxy(Module, { construct });
  try {
    for (const count of [40_001, 65_432]) summarize(count);
    expect(compiled).toBe(0);
    np.sin(x);
    expect(compiled).toBeGreaterThan(0);
  } finally {
    WebAssembly.Module = Module;
  }
});
