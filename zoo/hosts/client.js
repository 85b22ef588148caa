// One engine in a page or in Bun. It asks the contest's server for each command, and sends the answer with the next request.

import { parse, stringify } from "devalue";
import { createResponder } from "../harness/commands.js";

const origin = globalThis.location?.origin ?? process.argv[2];

// The imports are spelled out, so that the bundler leaves out the engines that need Node.
const ENGINES = {
  "tracefuse-ort": () => import("../engines/tracefuse-ort.js"),
  "onnxruntime-web": () => import("../engines/onnxruntime-web.js"),
};

/** The engine, changed to open models from the server and not from the disk. */
async function loadEngine(name) {
  const engine = await ENGINES[name]();
  const download = async (file) => (await fetch(`${origin}/zoo/${file}`)).arrayBuffer();
  return { ...engine, open: async (file, options) => engine.open(await download(file), options) };
}

async function exchange(answer) {
  const response = await fetch(`${origin}/next`, { method: "POST", body: stringify(answer) });
  return parse(await response.text());
}

const { engine, options } = await exchange({});
const respond = createResponder(loadEngine(engine), options);
for (let answer = {}; ; ) answer = await respond(await exchange(answer));
