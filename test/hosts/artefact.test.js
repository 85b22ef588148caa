import { readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, describe, expect, test } from "vitest";
import { ISOLATED } from "../support/browser.js";
import { chromiumPath, hasGpu } from "../support/gpu.js";
import { esbuild, viteBuild, viteDev } from "./support/bundlers.js";
import { ANSWER, denseFiles, projectOf, wanted } from "./support/model.js";
import { pageWith, policy, useChromium } from "./support/pages.js";
import { PROGRAMS, RUNTIMES, runIn, runInWorkerd } from "./support/runtimes.js";

const OPTIONS = {
  plain: {},
  inline: { inline: true },
  threaded: { threads: 2 },
  gpu: { target: "webgpu" },
  gpuInline: { target: "webgpu", inline: true },
};
const ON_WASM = ["plain", "inline", "threaded"];
const IN_PAGE = hasGpu ? Object.keys(OPTIONS) : ON_WASM;

const builds = {};
beforeAll(() => {
  for (const [kind, options] of Object.entries(OPTIONS)) builds[kind] = denseFiles(options);
});

/** A script that tries each of `kinds`, and hands the report to `send`. It has no top-level await, as an IIFE cannot. */
const trying = (kinds, send = "console.log") => `
  ${kinds.map((kind) => `import * as ${kind} from "./${kind}/dense.js";`).join("\n")} ${ANSWER}
  (async () => {
    const report = {};
    for (const [kind, { load }] of Object.entries({ ${kinds} })) {
      const loading = load();
      report[kind] = await answer(() => loading);
      report.threads ??= await loading.then((model) => model.threads, failure);
    }
    report.lent = Uint8Array.fromBase64?.borrowers;
    ${send}(JSON.stringify(report));
  })();`;

const reportFor = (kinds, threads = 2) => ({ ...Object.fromEntries(kinds.map((kind) => [kind, wanted()])), threads });

describe.each(RUNTIMES)("in %s", (host) => {
  test.skipIf(!PROGRAMS[host])("an artefact runs from its files, inline, and on threads", async () => {
    const folder = projectOf({ "my app #1": { ...builds, "main.js": trying(ON_WASM) } });
    expect(await runIn(host, join(folder, "my app #1"), "main.js")).toEqual(reportFor(ON_WASM));
  });
});

test.skipIf(!PROGRAMS.Deno || !hasGpu)("Deno's own WebGPU runs an artefact", async () => {
  const folder = projectOf({ ...builds, "main.js": trying(["gpu"]) });
  expect(await runIn("Deno", folder, "main.js")).toEqual({ gpu: wanted() });
});

test.each(["", "--format=esm --minify"])("esbuild --platform=node %s gives one file that runs", async (flags) => {
  const folder = projectOf({ ...builds, "main.js": trying(ON_WASM) });
  const out = flags ? "out/main.mjs" : "out/main.cjs";
  await esbuild(folder, `main.js --bundle --platform=node --outfile=${out} ${flags}`.trim());
  expect(await runIn("Node", folder, out)).toEqual(reportFor(ON_WASM));
});

test.skipIf(!PROGRAMS.workerd)(
  "in workerd, an artefact takes the module and the weights that the worker imports",
  async () => {
    const imports = ["plain", "threaded"].flatMap((kind) => [
      [kind, `${kind}/dense.js`, "* as "],
      [`${kind}Wasm`, `${kind}/dense.wasm`, ""],
      [`${kind}Weights`, `${kind}/dense.weights.bin`, ""],
    ]);
    const worker = `${imports.map(([name, file, all]) => `import ${all}${name} from "./${file}";`).join("")} ${ANSWER}
    const early = plain.loadSync({ wasm: plainWasm, weights: plainWeights });
    export default { async test() {
      const model = await threaded.load({ wasm: threadedWasm, weights: threadedWeights });
      const late = await answer(() => plain.load({ wasm: plainWasm, weights: plainWeights }));
      console.log(JSON.stringify({ early: await answer(() => early), late, threaded: await answer(() => model), threads: model.threads }));
    } };`;
    const folder = projectOf({ ...builds, "worker.js": worker });
    const report = await runInWorkerd(folder, ["worker.js", ...imports.map(([, file]) => file)]);
    expect(report).toEqual(reportFor(["early", "late", "threaded"], 1));
  },
);

describe.skipIf(!chromiumPath)("in Chromium", () => {
  const { open, visit } = useChromium();
  const STRICT = { headers: { ...ISOLATED, ...policy("'wasm-unsafe-eval'; worker-src 'self' blob:") } };
  const clean = { report: reportFor(IN_PAGE), complaints: [] };

  const MAINS = {
    "a page": { "main.js": trying(IN_PAGE) },
    "a Web Worker": {
      "worker.js": trying(IN_PAGE, "postMessage"),
      "main.js": `new Worker(new URL("./worker.js", import.meta.url), { type: "module" }).onmessage = ({ data }) => console.log(data);`,
    },
  };

  describe.each(Object.keys(MAINS))("in %s", (place) => {
    const site = () => projectOf({ ...builds, ...MAINS[place], "index.html": pageWith("./main.js") });

    test("an artefact runs with no bundler, under a policy that allows wasm but not eval", async () => {
      expect(await visit(site(), STRICT)).toEqual(clean);
    });

    test("and from Vite's build, under the same policy", async () => {
      const folder = site();
      expect(await viteBuild(folder)).toEqual([]);
      expect(await visit(join(folder, "dist"), STRICT)).toEqual(clean);
    });

    test("and from Vite's dev server", async () => {
      const { url, warnings } = await viteDev(site(), ISOLATED);
      expect(await open(url)).toEqual(clean);
      expect(warnings).toEqual([]);
    });
  });

  test("Vite finds files whose names have spaces and accents", async () => {
    const files = denseFiles({ name: "mon modèle+1" });
    const folder = projectOf({
      ...files,
      "main.js": `import { load } from "./mon modèle+1.js"; ${ANSWER} console.log(JSON.stringify(await answer(load)));`,
      "index.html": pageWith("./main.js"),
    });
    expect(await viteBuild(folder)).toEqual([]);
    expect(await visit(join(folder, "dist"))).toEqual({ report: wanted(), complaints: [] });
  });

  const FORMATS = [
    ["", "text/javascript"],
    ["--format=esm", "module"],
    ["--format=esm --minify --splitting", "module"],
  ];
  const bundled = async (tree, flags, type) => {
    const folder = projectOf({ ...tree, out: { "index.html": pageWith("js/main.js", type) } });
    await esbuild(folder, `main.js --bundle --outdir=out/js ${flags}`.trim());
    return folder;
  };

  test.each(FORMATS)("esbuild --bundle %s needs no file beside its own", async (flags, type) => {
    const folder = await bundled({ ...builds, ...MAINS["a page"] }, flags, type);
    expect(readdirSync(join(folder, "out/js")).filter((name) => !name.endsWith(".js"))).toEqual([]);
    expect(await visit(join(folder, "out"), STRICT)).toEqual(clean);
  });

  test("weights of over 16 MiB go beside esbuild's bundle, and the message says so", async () => {
    const columns = 2 ** 17 + 8;
    const main = `import { load } from "./dense.js"; ${ANSWER} answer(load, 1).then((report) => console.log(JSON.stringify(report)));`;
    const tree = { ...denseFiles({ columns }), "main.js": main };
    for (const [flags, type] of FORMATS.slice(0, 2)) {
      const folder = await bundled(tree, flags, type);
      const { report } = await visit(join(folder, "out"));
      expect(report.code).toBe("load-failed");
      expect(report.message).toMatch(/\/js\/dense\.weights\.bin \(HTTP 404\).*beside the \.js file or its bundle/);
      renameSync(join(folder, "dense.weights.bin"), join(folder, "out/js/dense.weights.bin"));
      expect(await visit(join(folder, "out"))).toEqual({ report: wanted(columns), complaints: [] });
      await esbuild(folder, "main.js --bundle --platform=node --outfile=out/js/main.cjs");
      expect(await runIn("Node", folder, "out/js/main.cjs")).toEqual(wanted(columns));
    }
  });

  test("an artefact fills the blocks of an AudioWorklet: inline, from posted files, and bundled", async () => {
    const worklet = `import * as inline from "./inline/dense.js"; import * as plain from "./plain/dense.js";
      import * as threaded from "./threaded/dense.js"; ${ANSWER}
      const artefacts = { inline, plain, threaded };
      registerProcessor("dense", class extends AudioWorkletProcessor {
        constructor({ processorOptions: { kind, files } }) {
          super();
          this.call = artefacts[kind].loadSync(files).dense.prepare({ batch: 1 });
        }
        process(_, [[output]]) {
          this.call.inputs.x.set(rows(1));
          this.call.run();
          output.set(this.call.outputs.output);
          return true;
        }
      });`;
    const main = `const bytes = async (path) => (await fetch(path)).arrayBuffer();
      const report = {};
      for (const kind of ${JSON.stringify(ON_WASM)}) {
        const files = kind === "inline" ? {} : { wasm: await bytes(kind + "/dense.wasm"), weights: await bytes(kind + "/dense.weights.bin") };
        const context = new OfflineAudioContext(1, 3 * 128, 48000);
        await context.audioWorklet.addModule("worklet.js");
        new AudioWorkletNode(context, "dense", { processorOptions: { kind, files } }).connect(context.destination);
        report[kind] = [...(await context.startRendering()).getChannelData(0).slice(256, 256 + 48)];
      }
      console.log(JSON.stringify(report));`;
    const tree = { ...builds, "source.js": worklet, "main.js": main, "index.html": pageWith("main.js") };
    const folder = projectOf(tree);
    const filled = { report: { plain: wanted(), inline: wanted(), threaded: wanted() }, complaints: [] };
    writeFileSync(join(folder, "worklet.js"), worklet);
    expect(await visit(folder, STRICT)).toEqual(filled);
    await esbuild(folder, "source.js --bundle --outfile=worklet.js");
    expect(await visit(folder, STRICT)).toEqual(filled);
  });

  test("a page can make 500 prepared calls and drop 500 models; past its memories, it is told what to do", async () => {
    const main = `import { load } from "./inline/dense.js"; ${ANSWER}
      const model = await load();
      const calls = Array.from({ length: 500 }, () => model.dense.prepare({ batch: 1 }));
      for (const [i, call] of calls.entries()) call.inputs.x.set(rows(1).map((x) => x * (i + 1)));
      for (const call of calls) call.run();
      const prepared = calls.map((call, i) => [...call.outputs.output].map((y) => y / (i + 1)));
      const dropped = [];
      for (let i = 0; i < 500; i++) dropped.push(await answer(load, 1));
      const kept = [];
      const loads = await (async () => { while (kept.length < 500) kept.push(await load()); })().catch(failure);
      const large = await answer(() => model.dense.prepare({ batch: 2 ** 16 }));
      kept.length = 0;
      console.log(JSON.stringify({ prepared, dropped, loads, large, after: await answer(load) }));`;
    const { report } = await visit(projectOf({ ...builds, "main.js": main, "index.html": pageWith("main.js") }));
    const full = { name: "TracefuseError", code: "out-of-memory", message: expect.stringMatching(/Load a model once/) };
    const all = new Array(500).fill(wanted());
    expect(report).toEqual({ prepared: all, dropped: all, loads: full, large: full, after: wanted() });
  });
});
