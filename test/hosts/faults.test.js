import { np } from "tracefuse";
import { beforeAll, describe, expect, test } from "vitest";
import { chromiumPath, hasGpu } from "../support/gpu.js";
import { viteDev } from "./support/bundlers.js";
import { ANSWER, denseFiles, projectOf, wanted } from "./support/model.js";
import { pageWith, policy, useChromium } from "./support/pages.js";
import { PROGRAMS, RUNTIMES, runIn, runInWorkerd } from "./support/runtimes.js";

const WASM = "dense.wasm";
const WGSL = "dense.wgsl";
const WEIGHTS = "dense.weights.bin";
const POINTER = `version https://git-lfs.github.com/spec/v1\noid sha256:${"0".repeat(64)}\nsize 6152\n`;

const refusal = (pattern) => ({ name: "TracefuseError", code: "load-failed", message: expect.stringMatching(pattern) });
const missing = (file, option, cause = "") =>
  refusal(`^Cannot read .*/${file} \\(.*${cause}.*Keep it beside .* load\\({ ${option} }\\)`);
const foreign = (file) => refusal(`${file} is cut off, damaged or from another build. Use the file`);
const FORBIDDEN = refusal(/forbids compiling WebAssembly.*add 'wasm-unsafe-eval'.*In workerd, import dense\.wasm/);

let good;
let inline;
/** By name: the files of an artefact with one fault, and what loading it should say. */
let cases;
let gpuCases;

beforeAll(() => {
  [good, inline] = [denseFiles(), denseFiles({ inline: true })];
  const other = denseFiles({ shift: 1, activation: np.abs });
  expect(other[WEIGHTS].length).toBe(good[WEIGHTS].length);
  const signsFlipped = good[WEIGHTS].map((byte, i) => (i === 1003 || i === 1007 ? byte ^ 128 : byte));
  const faulty = (files, file, content, said) => [{ ...files, [file]: content }, said];
  cases = {
    noWasm: faulty(good, WASM, undefined, missing(WASM, "wasm")),
    noWeights: faulty(good, WEIGHTS, undefined, missing(WEIGHTS, "weights")),
    otherWasm: faulty(good, WASM, other[WASM], foreign(WASM)),
    otherWeights: faulty(good, WEIGHTS, other[WEIGHTS], foreign(WEIGHTS)),
    editedWeights: faulty(good, WEIGHTS, signsFlipped, foreign(WEIGHTS)),
    cutWasm: faulty(good, WASM, good[WASM].subarray(0, -9), foreign(WASM)),
    cutWeights: faulty(good, WEIGHTS, good[WEIGHTS].subarray(0, -4), foreign(WEIGHTS)),
    emptyWasm: faulty(good, WASM, new Uint8Array(), foreign(WASM)),
    emptyWeights: faulty(good, WEIGHTS, new Uint8Array(), foreign(WEIGHTS)),
    pointerWasm: faulty(good, WASM, POINTER, refusal(`${WASM} is a Git LFS pointer. Run git lfs pull`)),
    pointerWeights: faulty(good, WEIGHTS, POINTER, refusal(`${WEIGHTS} is a Git LFS pointer. Run git lfs pull`)),
    threadsNoWasm: faulty(denseFiles({ threads: 2 }), WASM, undefined, missing(WASM, "wasm")),
  };
  const gpu = denseFiles({ target: "webgpu" });
  gpuCases = {
    noWgsl: faulty(gpu, WGSL, undefined, missing(WGSL, "wgsl")),
    otherWgsl: faulty(gpu, WGSL, denseFiles({ target: "webgpu", activation: np.abs })[WGSL], foreign(WGSL)),
    gpuEditedWeights: faulty(gpu, WEIGHTS, signsFlipped, foreign(WEIGHTS)),
  };
});

const mapValues = (record, f) => Object.fromEntries(Object.entries(record).map(([key, value]) => [key, f(value)]));

/** A project whose script, or page, loads each of `chosen`, and what it should report. */
function projectFor(chosen) {
  const names = Object.keys(chosen);
  const main = `${names.map((name) => `import * as ${name} from "./${name}/dense.js";`).join("\n")} ${ANSWER}
    const report = {};
    for (const [name, { load }] of Object.entries({ ${names} })) report[name] = await answer(load);
    console.log(JSON.stringify(report));`;
  const tree = { ...mapValues(chosen, ([files]) => files), "main.js": main, "index.html": pageWith("/main.js") };
  return { folder: projectOf(tree), said: mapValues(chosen, ([, said]) => said) };
}

describe.each(RUNTIMES)("%s", (host) => {
  test.skipIf(!PROGRAMS[host])("says what to do about each faulty file", async () => {
    const { folder, said } = projectFor(cases);
    expect(await runIn(host, folder, "main.js")).toEqual(said);
  });
});

test.skipIf(!PROGRAMS.Deno)("Deno without permissions names the flag, and runs what is inline", async () => {
  const denied = refusal(/^Cannot read .*dense\.w.*--allow-read/);
  const { folder, said } = projectFor({ good: [good, denied], inline: [inline, wanted()] });
  expect(await runIn("Deno", folder, "main.js", ["run", "--no-remote", "--no-lock"])).toEqual(said);
});

test("a host without WebAssembly says so", async () => {
  const { folder, said } = projectFor({ good: [good, FORBIDDEN] });
  expect(await runIn("Node", folder, "main.js", ["--no-expose-wasm"])).toEqual(said);
});

test.skipIf(!PROGRAMS.workerd)("workerd, which compiles no bytes, is told to import the files", async () => {
  const worker = `import { load, loadSync } from "./dense.js"; import * as inline from "./inline.js"; ${ANSWER}
    import bytes from "./code.bin"; import wasm from "./dense.wasm"; import weights from "./dense.weights.bin";
    const ways = [load, inline.load, () => load({ wasm: bytes, weights }), () => loadSync({ wasm: bytes, weights }), () => load({ wasm })];
    export default { async test() { console.log(JSON.stringify(await Promise.all(ways.map((way) => answer(way))))); } };`;
  const modules = { "worker.js": worker, "inline.js": inline["dense.js"], "code.bin": good[WASM] };
  const report = await runInWorkerd(projectOf({ ...good, ...modules }), [
    ...Object.keys(modules),
    "dense.js",
    WASM,
    WEIGHTS,
  ]);
  const noWeights = refusal(/^Cannot read dense\.weights\.bin .*load\({ weights }\)/);
  expect(report).toEqual([FORBIDDEN, FORBIDDEN, FORBIDDEN, FORBIDDEN, noWeights]);
});

describe.skipIf(!chromiumPath)("Chromium", () => {
  const { open, visit } = useChromium();

  test("says what to do about each faulty file", async () => {
    const { folder, said } = projectFor({ ...cases, ...(hasGpu && gpuCases) });
    expect((await visit(folder)).report).toEqual({ ...said, noWasm: missing(WASM, "wasm", "HTTP 404") });
  });

  /** The missing files, where a server answers with its front page. */
  const answeredWithPage = () => {
    const page = (file) => refusal(`${file} is a web page: the server does not have it. Keep it beside`);
    return projectFor({
      noWasm: [cases.noWasm[0], page(WASM)],
      noWeights: [cases.noWeights[0], page(WEIGHTS)],
      ...(hasGpu && { noWgsl: [gpuCases.noWgsl[0], page(WGSL)] }),
    });
  };

  test("sees through a server that answers 200 with HTML", async () => {
    const { folder, said } = answeredWithPage();
    expect((await visit(folder, { fallback: "index.html" })).report).toEqual(said);
  });

  test("as Vite's dev server does", async () => {
    const { folder, said } = answeredWithPage();
    expect((await open((await viteDev(folder)).url)).report).toEqual(said);
  });

  test("names what a content security policy lacks, which WebGPU does without", async () => {
    const gpu = hasGpu && { gpu: [denseFiles({ target: "webgpu" }), wanted()] };
    const { folder, said } = projectFor({ good: [good, FORBIDDEN], inline: [inline, FORBIDDEN], ...gpu });
    expect((await visit(folder, { headers: policy() })).report).toEqual(said);
  });
});
