import { once } from "node:events";
import { mkdirSync, mkdtempSync, symlinkSync, writeFileSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { parse, stringify } from "devalue";
import { build } from "esbuild";
import { ISOLATED, serveFolder } from "../../test/support/browser.js";
import { CACHE } from "../cache/files.js";
import { CLIENT, LAUNCHERS } from "./launch.js";

const inRepository = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));

async function buildSite(site) {
  await build({
    entryPoints: [CLIENT],
    outdir: site,
    bundle: true,
    splitting: true,
    format: "esm",
    external: ["node:*"],
  });
  writeFileSync(join(site, "index.html"), '<!doctype html><script type="module" src="client.js"></script>');
  symlinkSync(CACHE, join(site, "zoo"));
  symlinkSync(inRepository("zoo/node_modules/onnxruntime-web/dist"), join(site, "onnxruntime-web"));
}

/** Like `EngineProcess`, for an engine in a browser or in Bun, which reaches this process through a loopback server. */
export class HostProcess {
  #folder = mkdtempSync(join(tmpdir(), "tracefuse-host-"));
  #started;
  #server;
  #child;
  /** Rejects when the host has ended, or could not be started. */
  #ended;
  /** The client's last request, which the next message answers. */
  #waiting;
  #onAnswer;

  constructor(host, engine, options) {
    this.#started = this.#start(host, { engine: engine.name, options });
  }

  async request(command, argument) {
    await this.#started;
    const sent = argument.file ? { ...argument, file: relative(CACHE, argument.file) } : argument;
    const { result, error } = await this.#send({ command, argument: sent });
    if (error !== undefined) throw new Error(error);
    return result;
  }

  async close() {
    this.#child?.kill();
    await this.#ended?.catch(() => {});
    this.#server?.close();
    // A browser's other processes write to the profile for a moment longer.
    await rm(this.#folder, { recursive: true, force: true, maxRetries: 10 });
  }

  async #start(host, setup) {
    const site = join(this.#folder, "site");
    const profile = join(this.#folder, "profile");
    mkdirSync(profile);
    await buildSite(site);
    const onPost = async (request, response) => {
      this.#waiting = response;
      this.#onAnswer(parse(await text(request)));
    };
    const types = { ".mjs": "text/javascript", ".wasm": "application/wasm" };
    this.#server = await serveFolder(site, { headers: ISOLATED, types, onPost });
    this.#child = LAUNCHERS[host](this.#server.origin, profile);
    this.#ended = once(this.#child, "exit").then(([status, signal]) => {
      throw new Error(`${host} ended with ${signal ?? `status ${status}`}`);
    });
    await this.#nextAnswer();
    await this.#send(setup);
  }

  #send(message) {
    this.#waiting.end(stringify(message));
    return this.#nextAnswer();
  }

  #nextAnswer() {
    const answer = new Promise((resolve) => {
      this.#onAnswer = resolve;
    });
    return Promise.race([answer, this.#ended]);
  }
}
