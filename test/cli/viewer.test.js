import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { instance } from "@viz-js/viz";
import { checkNumerics, grad, lax, namedScope, nn, np, spec, trace } from "tracefuse";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { collect } from "../../cli/viewer/collect.ts";
import { diagramOf } from "../../cli/viewer/diagram.ts";
import { render } from "../../cli/viewer/index.ts";
import { createLayout } from "../../cli/viewer/layout.ts";
import { splitIntoParts } from "../../cli/viewer/parts.ts";
import { MESSAGE, MODEL_FILE, model, SCOPE } from "../fixtures/viewer-model.js";
import { hasBrowser, launchChromium } from "../support/browser.js";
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

test("layers that are alike are cut into parts alike, so that few have to be laid out", () => {
  const layer = (y, i) => Array.from({ length: 5 }).reduce((z) => np.sin(z).mul(z), np.tanh(y.add(i + 1)).sub(y));
  const layers = (x) => Array.from({ length: 200 }, (_, i) => i).reduce(layer, x);
  const parts = splitIntoParts(diagramOf(trace(layers, [spec("float32", [3])])));
  const shapes = parts.map((part) => part.map(({ role, title }) => (role === "op" ? title : role)).join());
  expect(parts.length).toBeGreaterThan(30);
  expect(new Set(shapes).size).toBeLessThanOrEqual(3);
});

test("a constant or a view that two lines share does not link one line to the other's kernel", async () => {
  const f = (x, y) => {
    const first = x.transpose().add(1).matmul(y);
    const second = first.matmul(x.transpose()).add(1);
    const third = nn.gelu(second.matmul(y));
    return nn.gelu(third.matmul(y));
  };
  const square = spec("float32", [32, 32]);
  const { source, kernelSites, kernels } = await collect("m.ir", trace(f, [square, square]), "traced", {});
  const lines = source.text.split("\n").map((row) => /:(\d+)/.exec(row)[1]);
  const linked = kernelSites.map((sites) => new Set(sites.map((site) => lines[source.rows[site]] - lines[0])));
  expect(linked.slice(-3), kernels.text).toEqual([new Set([1]), new Set([2]), new Set([3])]);
});

const hasChromium = hasBrowser("Chromium", chromiumPath, "the viewer's page");

describe.skipIf(!hasChromium)("--format html, in Chromium with no network", () => {
  let browser;
  let page;
  const requests = [];
  const problems = [];

  beforeAll(async () => {
    browser = await launchChromium();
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

  describe("on a narrow page", () => {
    let file;
    const isInView = (selector) =>
      page.$$eval(selector, (elements) =>
        elements.some((element) => {
          const { x, y, width, height } = element.getBoundingClientRect();
          return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
        }),
      );
    const press = async (...keys) => {
      for (const key of keys) await page.keyboard.press(key);
    };

    beforeAll(async () => {
      file = join(folderWith(), "m.html");
      writeFileSync(file, await render("html", MODEL_FILE, traced(), "traced", {}));
      await page.setViewportSize({ width: 900, height: 700 });
    });
    afterAll(() => page.setViewportSize({ width: 1400, height: 900 }));

    test("the search goes to every match of every pane, and scrolls sideways to it", () =>
      visit(file, async () => {
        const current = () =>
          page.$eval("mark.current", (mark) =>
            [mark.closest(".pane").id, mark.closest(".row").dataset.row, mark.dataset.column].join(),
          );
        await page.fill("input", "MESSAGE");
        expect(await isInView("#ir mark")).toBe(true);
        await page.fill("input", "<b>");
        const places = [];
        do {
          await press("Enter");
          expect(await isInView("mark.current")).toBe(true);
          places.push(await current());
        } while (new Set(places).size === places.length);
        const count = (text) => text.split("<b>").length - 1;
        const inPane = (id) => new Set(places.filter((place) => place.startsWith(id))).size;
        expect(places.at(-1)).toBe(places[0]);
        expect([inPane("source"), inPane("ir")]).toEqual(
          [readFileSync(MODEL_FILE, "utf8"), String(traced())].map(count),
        );
        await press("Shift+Enter");
        expect(await current()).toBe(places.at(-2));
      }));

    test("the graph stays in view when it changes while hidden, is resized, or is scrolled far", () =>
      visit(file, async () => {
        const settled = () => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => setTimeout(done))));
        for (const keys of ["3]3", "3f3", "1245", "]", "1245"]) {
          await press(...keys);
          await settled();
          expect(await isInView(".node"), keys).toBe(true);
        }
        expect(await page.locator(".far").count()).toBe(0);
        await page.dispatchEvent("#graph .body", "wheel", { deltaY: -50_000 });
        expect(await isInView(".node")).toBe(true);
      }));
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
