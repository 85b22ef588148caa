// Builds playground/ into a static site, and serves it on the loopback address.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { Command, InvalidArgumentError } from "commander";
import { build, preview } from "vite";

const root = fileURLToPath(new URL("..", import.meta.url));
const site = join(root, "build/playground");

function parsePort(text) {
  if (/^\d+$/.test(text) && Number(text) < 2 ** 16) return Number(text);
  throw new InvalidArgumentError("A port is a whole number from 0 to 65535.");
}

const { buildOnly, port } = new Command("npm run playground --")
  .option("--build-only", "write the site to build/playground, and do not serve it")
  .option("--port <number>", "the port to serve on, or the next that is free", parsePort, 4173)
  .parse()
  .opts();

const node = (...args) => execFileSync(process.execPath, args, { cwd: root, stdio: ["ignore", 2, 2] });
const modified = (path) => statSync(join(root, path), { throwIfNoEntry: false })?.mtimeMs ?? 0;

/** Trains the classifier, unless `npm start` has done so since its source last changed. */
function trainIfStale() {
  const sources = readdirSync(join(root, "examples/mnist")).map((name) => modified(`examples/mnist/${name}`));
  const weights = ["w1", "b1", "w2", "b2"].map((name) => modified(`build/mnist/${name}.npy`));
  if (Math.min(...weights) < Math.max(...sources)) node("dist/examples/mnist/main.js");
}

/** Puts header.html into each page, with the link to that page marked as the current one. */
const sharedHeader = {
  name: "shared-header",
  transformIndexHtml: {
    order: "pre",
    handler(html, { path }) {
      const header = readFileSync(join(root, "playground/header.html"), "utf8");
      return html.replace("<!-- header.html -->", header.replace(`href=".${path}"`, '$& aria-current="page"'));
    },
  },
};

const config = {
  configFile: false,
  root: join(root, "playground"),
  base: "./",
  appType: "mpa",
  logLevel: "error",
  plugins: [sharedHeader],
  build: {
    outDir: site,
    emptyOutDir: true,
    reportCompressedSize: false,
    rolldownOptions: {
      input: ["index.html", "digits.html", "benchmark.html"].map((page) => join(root, "playground", page)),
    },
  },
  // To find the user's line, the library skips the stack frames in its own file, so it must be one file.
  worker: { format: "es", rolldownOptions: { output: { codeSplitting: false } } },
  preview: { host: "127.0.0.1", port },
};

trainIfStale();
console.error("Bundling the pages");
await build(config);
// The artefact is not bundled: the page loads, and measures, the very files that the command writes.
node("dist/cli/main.js", "compile", "examples/mnist/digits.ts", "--out", join(site, "model"));

if (buildOnly) console.log(`The site is in ${site}`);
else console.log(`The playground is at ${(await preview(config)).resolvedUrls.local[0]}`);
