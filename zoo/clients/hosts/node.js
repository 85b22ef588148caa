// Runs one task in Node, and sends its result to the parent process.

import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { decodeWave } from "./speech.js";

const { task, threads, folders } = JSON.parse(process.argv[2]);

const host = {
  sessionOptions: { intraOpNumThreads: threads },
  signImage: folders.signImage,
  zooFile: (path) => join(folders.zoo, path),
  packageFile: (path) => join(folders.packages, path),
  readBytes: (path) => readFile(path),
  speech: async () => decodeWave(await readFile(host.zooFile("sounds/jfk.wav"))),
  importOcr: async () => (await import("@gutenye/ocr-node")).default,
  prepareKokoro: () => host.zooFile("kokoro"),

  configureOrt(env) {
    env.wasm.numThreads = threads;
  },

  configureTransformers(env) {
    env.allowRemoteModels = false;
    env.localModelPath = folders.zoo;
  },
};

const programs = await import(`../tasks/${task.file}.js`);
process.send(await programs[task.program](host, task.options), () => process.disconnect());
