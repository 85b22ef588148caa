import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { instance } from "@viz-js/viz";
import { chromium } from "playwright-core";
import { checkNumerics, grad, lax, namedScope, np, spec, trace } from "tracefuse";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { diagramOf } from "../../cli/viewer/diagram.ts";
import { render } from "../../cli/viewer/index.ts";
import { createLayout } from "../../cli/viewer/layout.ts";
import { MESSAGE, MODEL_FILE, model, SCOPE } from "../fixtures/viewer-model.js";
import { callCli, useFolders } from "../support/cli.js";
import { chromiumPath } from "../support/gpu.js";

const folderWith = useFolders();
const traced = () => trace(model, [spec("float32", ["batch", 32]), spec("float32", [32, 32])]);

describe("--format dot", () => {
  /** What Graphviz draws for the output of the command. */
  async function drawn(graph, flags = "") {
    const { stdout, stderr } = await callCli(folderWith({ "m.ir": String(graph) }), `ir m.ir --format dot ${flags}`);
    expect(stderr).toBe("");
    const { json0, svg } = (await instance()).renderFormats(stdout, ["json0", "svg"]).output;
    const { objects, edges } = JSON.parse(json0);
    const title = (id) => objects[id].label.split("\\n")[0];
    const entities = { lt: "<", gt: ">", amp: "&", quot: '"', "#45": "-" };
    const decode = (text) => text.replace(/&(#?\w+);/g, (_, name) => entities[name]);
    return {
      lines: [...svg.matchAll(/<text[^>]*>(.*)<\/text>/g)].map(([, text]) => decode(text)),
      clusters: objects.filter(({ nodes }) => nodes).map(({ _gvid, nodes }) => [title(_gvid), ...nodes.map(title)]),
      edges: edges.map(({ tail, head }) => `${title(tail)} > ${title(head)}`).sort(),
    };
  }
  const vector = spec("float32", [3]);

  test("has an arrow for each operand, and a cluster for each scope and region", async () => {
    const f = (x) =>
      lax.whileLoop(
        (y) => y.sum().less(9),
        np.exp,
        namedScope("a", () => x.add(np.sin(x))),
      );
    const { clusters, edges } = await drawn(trace(f, [vector]));
    expect(clusters).toContainEqual(["a", "sin", "add"]);
    expect(clusters).toContainEqual(["while, region 1", "arg 0", "exp", "return"]);
    expect(edges).toEqual(expect.arrayContaining(["x > sin", "x > add", "sin > add", "add > while", "while > return"]));
  });

  test("shows a scope and a message as the text that they are", async () => {
    const scope = '<b>"]; \\N &amp; \\';
    const { lines } = await drawn(trace((x) => namedScope(scope, () => checkNumerics(x, MESSAGE)), [vector]));
    expect(lines).toContain(scope);
    expect(lines).toContain(`{message = ${JSON.stringify(MESSAGE)}}`);
    // A slash parts two scopes.
    expect((await drawn(traced())).clusters.map(([title]) => title)).toEqual(expect.arrayContaining(SCOPE.split("/")));
  });

  test("draws the stage that is asked for", async () => {
    const graph = trace((x) => np.sin(lax.stopGradient(x)), [vector]);
    expect((await drawn(graph, "--stage optimized")).edges).toEqual(["sin > return", "x > sin"]);
    expect((await drawn(traced(), "--stage kernels")).edges).toContain("kernel 0 > kernel 1");
  });

  test.each(["--format dot --stage wat", "--format html --diff", "--format svg"])(
    "%s is wrong usage",
    async (flags) => {
      expect((await callCli(folderWith({ "m.ir": String(traced()) }), `ir m.ir ${flags}`)).status).toBe(2);
    },
  );
});

test("2,000 ops with long edges are all laid out, with every arrow and no overlap", async () => {
  const chain = (x) =>
    Array.from({ length: 670 })
      .reduce((y) => np.sin(y), x)
      .sum();
  const diagram = diagramOf(trace(grad(chain), [spec("float32", [3])]), 2);
  expect(diagram.length).toBeGreaterThan(2000);
  const { nodes, edges } = (await createLayout())(diagram);
  expect(nodes.filter(({ role }) => role !== "link").map(({ row }) => row)).toEqual(diagram.map(({ row }) => row));
  const wanted = diagram.flatMap(({ row, inputs }) => inputs.map((input) => `${input.row} ${row}`));
  expect(new Set(edges.map(({ from, to }) => `${nodes[from].row} ${nodes[to].row}`))).toEqual(new Set(wanted));
  const overlap = (a, b) => a[0] < b[0] + b[2] && b[0] < a[0] + a[2] && a[1] < b[1] + b[3] && b[1] < a[1] + a[3];
  expect(nodes.filter((a) => nodes.some((b) => a !== b && overlap(a.box, b.box)))).toEqual([]);
});

describe("--format html, in Chromium with no network", () => {
  let browser;
  let page;
  const requests = [];
  const problems = [];

  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: chromiumPath });
    page = await browser.newPage({ offline: true, viewport: { width: 1400, height: 900 } });
    page.on("request", (request) => requests.push(request.url()));
    page.on("pageerror", (error) => problems.push(error.message));
    page.on("console", (message) => problems.push(message.text()));
  });
  afterAll(() => browser?.close());

  async function visit(file, look) {
    const url = pathToFileURL(file).href;
    requests.length = 0;
    await page.goto(url);
    await look();
    expect(await page.locator("b, script").count()).toBe(2);
    expect({ requests, problems }).toEqual({ requests: [url], problems: [] });
  }
  const texts = (selector) => page.locator(selector).allTextContents();
  const marked = async (pane) => (await texts(`#${pane} .row.marked`)).join("\n");
  const markedNodes = () => texts(".node.marked text:not(.detail)");
  const click = (selector, hasText) => page.locator(selector, { hasText }).first().dispatchEvent("click");

  test("a click marks its counterparts in every pane, at every pass", async () => {
    const file = join(folderWith(), "m.html");
    writeFileSync(file, await render("html", MODEL_FILE, traced(), "traced", {}));
    await visit(file, async () => {
      expect((await texts("#source .row:not(.file)")).join("\n")).toBe(readFileSync(MODEL_FILE, "utf8").trimEnd());
      expect((await texts("#ir .row")).join("\n")).toBe(String(traced()).trimEnd());

      await click("#source .row", "np.tanh");
      expect(await marked("ir")).toMatch(/^ *%\d+ = tanh [^\n]*$/);
      expect(await markedNodes()).toEqual(["tanh"]);
      expect(await marked("kernels")).toMatch(/^ *kernel \d+: tanh/);
      expect(await marked("code")).toMatch(/^ \(func \$kernel_\d+_tanh/);
      expect(await page.locator("#code .body").evaluate((body) => body.scrollTop)).toBeGreaterThan(0);

      await click(".node", "0.5");
      expect(await marked("kernels")).toMatch(/^kernel 0: matmul/);

      await page.locator(".node", { hasText: "softmax" }).click();
      expect(await marked("source")).toBe("  return nn.softmax(state);");
      await page.keyboard.press("ArrowUp");
      expect(await marked("source")).toContain("lax.foriLoop");
      await page.keyboard.press("ArrowDown");
      await click("#ir .row", '"softmax"');
      await page.selectOption("#pass", { index: (await texts("option")).length - 1 });
      expect(await markedNodes()).toEqual(expect.arrayContaining(["reduce_max", "exp", "reduce_sum"]));
      expect(await markedNodes()).not.toContain("tanh");

      await page.keyboard.press("/");
      await page.keyboard.insertText("NP.TANH(");
      await page.keyboard.press("Enter");
      expect((await texts("#source mark")).join("")).toBe("np.tanh(");
      expect(await markedNodes()).toEqual(["tanh"]);
      await page.keyboard.press("Escape");
      expect(await page.locator(".marked, mark").count()).toBe(0);
    });
  });

  test("IR text has an outline for a source, and generated WGSL leads back to its ops", async () => {
    const folder = folderWith({ "m.ir": String(traced()) });
    expect((await callCli(folder, "ir m.ir --format html --target webgpu --out m.html")).status).toBe(0);
    await visit(join(folder, "m.html"), async () => {
      await click("#source .row", "check_numerics");
      expect(await marked("source")).toContain(JSON.stringify(SCOPE));
      expect(await marked("ir")).toContain(JSON.stringify(MESSAGE));
      expect(await texts(".cluster text")).toEqual(expect.arrayContaining(SCOPE.split("/")));

      await click("#source .row", "tanh");
      await click("#code .row.marked", "@compute");
      expect(await marked("code")).toMatch(/^\/\/ Kernel \d+: tanh/);
      // The step of the loop's counter shares that dispatch.
      expect(await markedNodes()).toEqual(["scan", "arg 0", "tanh", "arg 1", "return"]);
    });
  });
});
