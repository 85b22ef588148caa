// Runs one task in a page. The server has the zoo's cache under /zoo/ and the installed packages under /packages/.

import { decodeWave } from "./speech.js";

const ORT_WASM = `${location.origin}/packages/onnxruntime-web/dist/`;
const KOKORO_VOICE = "https://huggingface.co/onnx-community/Kokoro-82M-v1.0-ONNX/resolve/main/voices/af_heart.bin";

function makeHost(threads) {
  const host = {
    sessionOptions: { intraOpNumThreads: threads },
    signImage: "/sign.png",
    zooFile: (path) => `/zoo/${path}`,
    packageFile: (path) => `/packages/${path}`,
    readBytes: async (url) => (await fetch(url)).arrayBuffer(),
    speech: async () => decodeWave(await host.readBytes(host.zooFile("sounds/jfk.wav"))),

    async importOcr() {
      host.configureOrt((await import("onnxruntime-web")).env);
      return (await import("@gutenye/ocr-browser")).default;
    },

    async prepareKokoro() {
      host.configureTransformers((await import("transformers-of-kokoro")).env);
      // kokoro-js has no setting for where its voices are, but it looks in this cache before it downloads one.
      const voices = await caches.open("kokoro-voices");
      await voices.put(KOKORO_VOICE, await fetch(host.packageFile("kokoro-js/voices/af_heart.bin")));
      return "kokoro";
    },

    /** Points ONNX Runtime Web at this server's copy of the build that the library would have taken from a CDN. */
    configureOrt({ wasm }) {
      const served = (url) => ORT_WASM + url.split("/").at(-1);
      const paths = wasm.wasmPaths;
      wasm.wasmPaths = paths?.wasm ? { mjs: served(paths.mjs), wasm: served(paths.wasm) } : ORT_WASM;
      wasm.numThreads = threads;
    },

    configureTransformers(env) {
      env.allowRemoteModels = false;
      env.allowLocalModels = true;
      env.localModelPath = "/zoo/";
      host.configureOrt(env.backends.onnx);
    },
  };
  return host;
}

async function runTask({ file, program, options }, threads) {
  const programs = await import(`../tasks/${file}.js`);
  return programs[program](makeHost(threads), options);
}

/** Browsers report only the tasks that take longer than 50 ms. */
const longTasks = [];
new PerformanceObserver((list) => longTasks.push(...list.getEntries())).observe({ type: "longtask", buffered: true });

const nextTask = () => new Promise((resolve) => setTimeout(resolve));
const longestSeconds = (entries) => Math.max(0, ...entries.map(({ duration }) => duration)) / 1000;

/** Calls again until `seconds` have passed, and returns the time of each call. */
async function timeCalls(call, seconds) {
  const times = [];
  for (const end = performance.now() + 1000 * seconds; performance.now() < end; ) {
    await nextTask();
    const start = performance.now();
    await call();
    times.push((performance.now() - start) / 1000);
  }
  return times;
}

/** Times a visit to the page. The first result counts from the start of the navigation. */
async function timeTask(task, threads, seconds) {
  const call = await runTask(task, threads);
  // Without this, the end of loading and the first call would be one task.
  await nextTask();
  const loaded = performance.now();
  const result = await call();
  const firstResult = performance.now() / 1000;
  const calls = await timeCalls(call, seconds);
  // A long task is reported after it has ended.
  await new Promise((resolve) => setTimeout(resolve, 100));
  const loading = longTasks.filter(({ startTime, duration }) => startTime + duration / 2 < loaded);
  return { result, firstResult, calls, longestLoading: longestSeconds(loading), longest: longestSeconds(longTasks) };
}

Object.assign(globalThis, { runTask, timeTask });
