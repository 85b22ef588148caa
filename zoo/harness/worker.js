// The Node process of one engine for one model. It answers each message from `EngineProcess`.

import { peakBytes } from "../../bench/harness/peak-memory.js";
import { engines } from "../engines/index.js";
import { createResponder } from "./commands.js";

const [engineName, optionsText] = process.argv.slice(2);
const loading = engines.find(({ name }) => name === engineName).load();
const respond = createResponder(loading, JSON.parse(optionsText), peakBytes);

process.on("message", async (message) => process.send(await respond(message)));
