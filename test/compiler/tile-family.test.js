import { execFileSync } from "node:child_process";
import { compile, lax, nn, np, spec } from "tracefuse";
import { describe, expect, test } from "vitest";
import { TileChoice, TileProbe } from "../../runtime/wasm/tile-probe.ts";
import { temporaryFolder } from "../support/folders.js";

describe("the probe", () => {
  /** A host on which a run of each tile takes `costs(tile, now)` milliseconds, and whose clock shows `shown(now)`. */
  function host(costs, shown = (now) => now) {
    const state = { now: 0, spent: 0, choice: new TileChoice() };
    const clock = () => {
      state.now += 1e-4;
      return shown(state.now);
    };
    const run = (tile) => {
      const cost = costs(tile, state.now);
      state.now += cost;
      state.spent += cost;
    };
    /** The tiles that a new instance takes in `count` calls of 10 ms. */
    state.calls = (count) => {
      const probe = new TileProbe(state.choice, 3, clock);
      return Array.from({ length: count }, () => {
        state.now += 10;
        return probe.next(run);
      });
    };
    return state;
  }
  const lastWins = (tile) => [0.02, 0.03, 0.01][tile];

  test("does not delay the first call", () => {
    const state = host(lastWins);
    expect(state.calls(1)).toEqual([0]);
    expect(state.spent).toBe(0);
  });

  test("finds the fastest tile in a few milliseconds, once for all instances", () => {
    const state = host(lastWins);
    expect(state.calls(500).at(-1)).toBe(2);
    const { spent } = state;
    expect(spent).toBeLessThan(6);
    expect(state.calls(3)).toEqual([2, 2, 2]);
    expect(state.spent).toBe(spent);
  });

  test("waits for the engine to optimise the tiles that only it has run", () => {
    const tiles = host((tile, now) => lastWins(tile) * (tile > 0 && now < 300 ? 4 : 1)).calls(100);
    expect([tiles[20], tiles[99]]).toEqual([0, 2]);
  });

  test("is not misled by a round that is interrupted", () => {
    expect(host((tile, now) => (tile === 2 && now > 300 ? 5 : lastWins(tile))).calls(100)[99]).toBe(2);
  });

  test("keeps the first tile against a gain that may be noise", () => {
    expect(host((tile) => [0.02, 0.0199, 0.0198][tile]).calls(100)[99]).toBe(0);
  });

  test("stops even if no instance lives to its last round", () => {
    const state = host(lastWins);
    for (let i = 0; i < 30; i++) state.calls(2);
    expect(state.choice).toMatchObject({ settled: true, tile: 2 });
  });

  test("works with a clock that ticks every 0.1 ms", () => {
    expect(host(lastWins, (now) => Math.floor(now * 10) / 10).calls(100)[99]).toBe(2);
  });

  test.each([
    ["stands still", () => 7],
    ["is coarse", Math.floor],
  ])("keeps the first tile, and runs none, if the clock %s", (_, shown) => {
    const state = host(lastWins, shown);
    expect(new Set(state.calls(100))).toEqual(new Set([0]));
    expect(state.spent).toBe(0);
  });
});

// Node 20 has relaxed SIMD behind a flag that later versions refuse, and has no revectorizer.
const OLD_NODE = Number.parseInt(process.versions.node, 10) < 21;
const NEWER_SIMD = [OLD_NODE ? "--experimental-wasm-relaxed-simd" : "--experimental-wasm-revectorize", "--no-liftoff"];

const noise = (length) => Float32Array.from({ length }, (_, i) => Math.sin(i * i));

// A clock that only the probes move, and by which the tile `wanted` is the fastest.
const RIGGED_HOST = `import { createHash } from "node:crypto";
  const noise = ${noise};
  let now = 0, wanted, memory;
  performance.now = () => (now += 1e-4);
  const chosen = (word) => new Uint32Array(memory.buffer)[word];
  WebAssembly.Instance = new Proxy(WebAssembly.Instance, {
    construct(Instance, [module, imports]) {
      const exports = { ...new Instance(module, imports).exports };
      for (const [name, probe] of Object.entries(exports)) {
        if (!name.startsWith("probe_")) continue;
        memory = imports.env.memory;
        exports[name] = (scratch) => {
          probe(scratch);
          now += chosen({ floats: 4, pairs: 5, bytes: 6, doubles: 7 }[name.split("_")[1]]) === wanted ? 0.1 : 0.3;
        };
      }
      return { exports };
    },
  });
  const digest = (arrays) => arrays.reduce((hash, array) => hash.update(array), createHash("sha1")).digest("hex");`;

function run(script, flags, files = {}) {
  const cwd = temporaryFolder({ ...files, "package.json": '{ "type": "module" }', "main.js": RIGGED_HOST + script });
  return JSON.parse(execFileSync(process.execPath, [...flags, "main.js"], { cwd, encoding: "utf8" }));
}

describe("every tile gives the same bits", () => {
  // The depth passes a block of 512 terms, and the columns end in an odd, partial panel.
  const DEPTH = 531;
  const constant = (...shape) => np.array(noise(shape.reduce((a, b) => a * b)), { shape });
  const shorts = (x) => x.mul(1000).astype("int16").astype("int32");
  const bytes = (x) => x.mul(100).astype("int8").astype("int32");
  const codes = np.array(Int8Array.from(noise(DEPTH * 307), (x) => 128 * x)).reshape(DEPTH, 307);
  function layers(x, image, tokens) {
    const weights = constant(DEPTH, 307);
    return [
      x.matmul(weights),
      x.astype("float64").matmul(weights.astype("float64")),
      shorts(x).matmul(shorts(weights)),
      bytes(x).matmul(codes.astype("int32")),
      lax.conv(image, constant(40, 32, 3, 3), [1, 1], "SAME"),
      lax.conv(image.transpose(0, 3, 1, 2), constant(24, 26, 3, 3), [2, 2], "SAME"),
      nn.dotProductAttention(tokens, tokens, tokens, { isCausal: true }),
    ];
  }
  const specs = [spec("float32", ["rows", DEPTH]), spec("float32", [1, 32, 26, 26]), spec("float32", [603, 1, 24])];

  // Each import has a runtime, and so a choice, of its own. The last has no clock.
  const script = `const outcomes = [];
    for (wanted of [0, 1, 2, 3, 4, undefined]) {
      if (wanted === undefined) globalThis.performance = undefined;
      const model = await (await import("./layers.js?" + wanted)).load();
      const call = (rows) => model.layers(noise(rows * ${DEPTH}), noise(32 * 26 * 26), noise(603 * 24)).map(({ data }) => data);
      call(1);
      const bits = digest([5, 11, 18, 37, 43].flatMap(call));
      outcomes.push({ tiles: [chosen(4), chosen(5), chosen(6), chosen(7)], bits });
    }
    console.log(JSON.stringify(outcomes));`;

  test.each([
    ["in the host's own SIMD", [], 1],
    ["in newer SIMD, on two threads", NEWER_SIMD, 2],
  ])(
    "in an artefact, %s",
    async (_, flags, threads) => {
      const outcomes = run(script, flags, (await compile(layers, specs, { threads })).files);
      const [{ bits }] = outcomes;
      expect(outcomes).toEqual(
        [0, 1, 2, 3, 4, 0].map((tile) => ({ tiles: [tile, tile, tile < 2 ? tile : 0, tile], bits })),
      );
    },
    60_000,
  );

  test("under jit, where a small program has one tile and no probe", () => {
    const script = `const { jit, np } = await import("${new URL("../../dist/library/index.js", import.meta.url)}");
      wanted = 3;
      const square = jit((x) => x.matmul(x));
      const call = (size) => square(np.array(noise(size * size), { shape: [size, size] })).data();
      call(64);
      const smallIsProbed = memory !== undefined;
      const calls = [1, 2].map(() => ({ bits: digest([call(263)]), tile: chosen(4) }));
      const x = noise(263 * 263);
      const exact = (i) => x.subarray(0, 263).reduce((sum, _, t) => sum + x[i - (i % 263) + t] * x[263 * t + (i % 263)], 0);
      const isRight = call(263).every((value, i) => i % 7 > 0 || Math.abs(value - exact(i)) < 1e-3);
      console.log(JSON.stringify({ smallIsProbed, calls, isRight }));`;
    const outcome = run(script, []);
    const calls = [0, 3].map((tile) => ({ bits: outcome.calls[0].bits, tile }));
    expect(outcome).toEqual({ smallIsProbed: false, calls, isRight: true });
  });
});
