import { spawn } from "node:child_process";
import { readFileSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { fileURLToPath } from "node:url";
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { toPixels } from "../../playground/digits/pixels.ts";
import { fragmentOf, sourceIn } from "../../playground/editor/link.ts";
import { hasBrowser, launchChromium, serveFolder } from "../support/browser.js";
import { useFolders } from "../support/cli.js";
import { DRAWN_DIGITS } from "../support/drawn-digits.js";
import { firefoxPath, inFirefox } from "../support/firefox.js";
import { chromiumPath } from "../support/gpu.js";

const root = fileURLToPath(new URL("../..", import.meta.url));
const placed = (strokes, size, left, top) =>
  strokes.map((stroke) => stroke.map(([x, y]) => [left + size * x, top + size * y]));

describe("a drawing as pixels", () => {
  test.each(DRAWN_DIGITS.map((_, digit) => digit))(
    "%i fits 20 × 20, with its centre of mass at pixel 14, 14",
    (digit) => {
      const pixels = [...toPixels(DRAWN_DIGITS[digit])];
      const mass = pixels.reduce((sum, ink) => sum + ink);
      const axes = [(i) => i % 28, (i) => Math.floor(i / 28)];
      for (const axis of axes) expect(pixels.reduce((sum, ink, i) => sum + ink * axis(i), 0) / mass).toBeCloseTo(14, 0);
      const extents = axes.map((axis) => new Set(pixels.flatMap((ink, i) => (ink > 0.5 ? axis(i) : []))).size);
      expect(Math.abs(Math.max(...extents) - 20)).toBeLessThanOrEqual(1);
      expect([...toPixels(placed(DRAWN_DIGITS[digit], 37, 5, -80))]).toEqual(
        pixels.map((ink) => expect.closeTo(ink, 4)),
      );
    },
  );

  test("nothing is blank, and a tap is a dot", () => {
    expect(toPixels([])).toEqual(new Float32Array(784));
    expect(toPixels([[[3, 4]]])[14 * 28 + 14]).toBe(1);
  });
});

describe("a share link", () => {
  const source = 'export default () => "π ≈ 3 🙂 #?%";\n';

  test("holds any text, in characters that need no escape", () => {
    expect(fragmentOf(source)).toMatch(/^#source=[\w-]+$/);
    expect(sourceIn(fragmentOf(source))).toBe(source);
  });

  test("holds nothing once it is cut short", () => {
    const fragment = fragmentOf(source);
    for (let end = "#source=".length; end < fragment.length; end++)
      expect(sourceIn(fragment.slice(0, end))).toBeUndefined();
  });

  test("is not made of a source that would not open", () => {
    expect(fragmentOf("x".repeat(300_000))).toBeUndefined();
  });
});

const HEAD = 'import { lax, np, spec, type Tensor } from "tracefuse";';
const LATER_QUOTE = '\n\nexport default () => np.ones([1], { dtype: "int32" });';

/** Sources that follow `HEAD`, and how each fails in any browser. */
const FAULTS = [
  ["let x = (;", /^syntax-error model\.ts:2:10 Unexpected token$/],
  ["const a = 1;\nconst a = 2;", /^syntax-error model\.ts:3:7 .*(already been declared|redeclaration)/],
  [`import { nn } from "tracefuse;${LATER_QUOTE}`, /^syntax-error model\.ts:2:20 This string has no closing quote\.$/],
  [`const a = 'it\\'s;${LATER_QUOTE}`, /^syntax-error model\.ts:2:11 This string has no closing quote\.$/],
  [`const a = \`one\n\${2}${LATER_QUOTE}`, /^syntax-error model\.ts:2:11 .*no closing backtick/],
  ["const a = /x;\nconst b = 1 / 2 3;", /^syntax-error model\.ts:2:11 .*no closing slash/],
  [`/* it's${LATER_QUOTE}`, /^syntax-error model\.ts:2:1 This comment has no closing/],
  ['function f() { // (\n  return "}";\n', /^syntax-error model\.ts:\d+:\d+ .*The "{" on line 2 is never closed\.$/],
  ['// it\'s\nconst a = "\'", b = /[/"]/;\nlet x = (;', /^syntax-error model\.ts:4:10 Unexpected token$/],
  ["\nmissing();", /^ReferenceError model\.ts:3:1 missing is not defined/],
  [
    "export default () =>\n  (np.ones([3]) as Tensor).add(np.ones([5]));",
    /^shape-mismatch model\.ts:3:28 .*\[3\] and \[5\]/,
  ],
  ["export default () => { np.ones([1]); };", /^invalid-model The function returns no tensor/],
  ["export default () => ({ y: undefined });", /^invalid-model The function returns no tensor/],
  ["export default async () => 1;", /because it is async/],
  [
    "async function f() {\n  await 0;\n  missing();\n}\nf();\nexport default () => 1;",
    /^ReferenceError model\.ts:4:3 missing is not defined/,
  ],
];

const hasChromium = hasBrowser("Chromium", chromiumPath, "the playground's pages");
const hasFirefox = hasBrowser("Firefox", firefoxPath, "the playground in Firefox");

describe.skipIf(!hasChromium)("npm run playground", () => {
  const folderWith = useFolders();
  let command;
  let url;
  let browser;
  const errors = [];

  async function newPage(options) {
    const page = await (await browser.newContext(options)).newPage();
    page.setDefaultTimeout(60_000);
    page.on("pageerror", (error) => errors.push(error.message));
    page.on(
      "request",
      (request) => /^(http:\/\/127\.0\.0\.1:|blob:|data:)/.test(request.url()) || errors.push(request.url()),
    );
    return page;
  }

  const overflows = (page) => page.evaluate(() => document.documentElement.scrollWidth > innerWidth);

  beforeAll(async () => {
    command = spawn(process.execPath, ["scripts/playground.js", "--port", "0"], { cwd: root });
    const launching = launchChromium();
    let said = "";
    command.stderr.on("data", (text) => {
      said += text;
    });
    const { value: line = "" } = await createInterface(command.stdout)[Symbol.asyncIterator]().next();
    url = /http:\/\/127\.0\.0\.1:\d+\//.exec(line)?.[0];
    browser = await launching;
    expect(url, said).toBeDefined();
  }, 400_000);

  afterEach(() => expect(errors.splice(0)).toEqual([]));

  afterAll(async () => {
    command?.kill();
    await browser?.close();
  });

  describe("the editor", () => {
    let page;
    const until = (state) => page.waitForSelector(`body[data-state="${state}"]`);

    async function write(...lines) {
      await page.click(".cm-content");
      await page.keyboard.press("ControlOrMeta+a");
      await page.keyboard.insertText(lines.join("\n"));
    }

    async function run(...lines) {
      await write(...lines);
      await page.keyboard.press("ControlOrMeta+Enter");
      await until("done");
    }

    async function stage(name) {
      await page.getByRole("tab", { name }).click();
      return page.textContent("#listing:not(.stale)");
    }

    /** The cells of each table, by its caption. */
    const tables = () =>
      page.$$eval("#result:not(.stale) figure", (figures) =>
        Object.fromEntries(
          figures.map((figure) => [
            figure.firstChild.textContent,
            [...figure.querySelectorAll("td")].map((cell) => cell.textContent).join(" "),
          ]),
        ),
      );

    const failure = async () => (await page.innerText("#failure")).replace(/\s+/g, " ");

    beforeAll(async () => {
      page = await newPage();
    });

    test("says that it is loading, and then shows the first example's softmax", async () => {
      const worker = new Promise((resolve) => page.route("**/assets/main-*.js", resolve, { times: 1 }));
      await page.goto(url, { waitUntil: "domcontentloaded" });
      expect(await page.textContent("#status")).toBe("Loading the compiler…");
      await (await worker).continue();
      await until("done");
      const rows = [
        [1, 0, -1, 2],
        [0, 3, 1, -2],
        [-1, 1, 4, 0],
      ];
      const wanted = rows.flatMap((row) => {
        const powers = row.map((x, i) => Math.exp(Math.max(0.75 * x + [0.5, -1, 0, 1][i], 0)));
        return powers.map((power) => expect.closeTo(power / powers.reduce((a, b) => a + b), 6));
      });
      expect((await tables())["output f32[3, 4]"].split(" ").map(Number)).toEqual(wanted);
    });

    test("every other example gives what is worked out on paper", async () => {
      const example = async (label) => {
        await page.selectOption("#examples", { label });
        await until("done");
        return tables();
      };
      expect(await page.locator("#examples option").count()).toBe(6);
      expect(await example("grad: least squares")).toEqual({
        "loss f32[]": "7.5",
        "gradient.slope f32[]": "-10",
        "gradient.offset f32[]": "-5",
      });
      expect(await example("vmap: all distances")).toEqual({ "output f32[4, 4]": "0 5 10 8 5 0 5 5 10 5 0 6 8 5 6 0" });
      expect((await example("scan: moving average"))["means f32[8]"]).toBe("4 6 7 3.5 1.75 -3.125 -5.5625 -0.78125");
      const roots = (await example("whileLoop: square roots"))["output f32[4]"].split(" ");
      expect(roots.map(Number)).toEqual([Math.SQRT2, 3, 12, 1000].map((value) => expect.closeTo(value, 3)));
      expect(await example("Any batch size")).toEqual({ "output f32[4, 2]": "-1 -1 -1 1 1 1 1 -1" });
      expect(await stage("Traced")).toContain("@standardize(%x: f32[batch, 2]) -> f32[batch, 2]");
    });

    test("every view follows an edit, with no button pressed", async () => {
      const body = "  const y: Tensor = lax.stopGradient(x).mul(7).add(2);";
      await write(
        HEAD,
        "export default function line(x: Tensor) {",
        body,
        "  return y;",
        "}",
        "export const args = [np.array([1, 2, 3])];",
      );
      await page.waitForSelector("#result td:text-is('23')");
      await until("done");
      expect(await tables()).toEqual({ "output f32[3]": "9 16 23" });
      const traced = await stage("Traced");
      expect(traced).toContain("func @line(%x: f32[3]) -> f32[3]");
      expect(traced).toContain(`stop_gradient %x : f32[3] loc(model.ts:3:${body.indexOf("stopGradient") + 1})`);
      const optimized = await stage("Optimized");
      expect(optimized).toMatch(/const 7 .*mul %x.*const 2 .*add/s);
      expect(optimized).not.toContain("stop_gradient");
      expect((await stage("Kernels")).match(/^kernel .*/gm)).toEqual(["kernel 0: mul, add at model.ts:3"]);
      expect(await stage("WGSL")).toMatch(/@compute.*\b7f\b.*\b2f\b/s);
      expect(await stage("WAT")).toMatch(/^\(module.*f32(x4)?\.mul/s);

      await page.click(".cm-line:nth-child(3)");
      await page.keyboard.press("End");
      await page.keyboard.press("Backspace");
      await page.keyboard.type(".neg();");
      await page.waitForSelector("#result td:text-is('-23')");
      await stage("Kernels");
      expect(await page.locator(".row.marked").first().textContent()).toBe("kernel 0: mul, add, neg at model.ts:3\n");
    });

    test("an error has its code, message and line, which is marked until it is mended", async () => {
      const lines = (size) => [
        HEAD,
        "export default (x: Tensor) =>",
        `  (x as Tensor).add(np.ones([${size}]));`,
        "export const args = [np.ones([3])];",
      ];
      await run(...lines(5));
      expect(await failure()).toMatch(/^shape-mismatch model\.ts:3:17 .*\[3\] and \[5\]/);
      expect(await page.locator(".cm-line:nth-child(3) .cm-lintRange-error").allTextContents()).toEqual(["add"]);
      expect(await tables()).toEqual({});
      await run(...lines(3));
      expect([await failure(), await page.locator(".cm-lintRange-error").count()]).toEqual(["", 0]);
      expect(await tables()).toEqual({ "output f32[3]": "2 2 2" });
    });

    test.each([
      ...FAULTS,
      ['import fs from "node:fs"; fs.x;', /^invalid-model model\.ts:2:\d+ .*not "node:fs"/],
      ['import { jot } from "tracefuse";\njot();', /^invalid-model model\.ts:3:\d+ .*not export "jot"/],
      ["\nexport const a = 1, b = 2;", /^unsupported model\.ts:3:1 .*an export of its own/],
      ["", /^invalid-model Export the function/],
      ["export default (x) => x;", /^invalid-model Export an array/],
      ["export default () => 1; export const options = { fast: true };", /^invalid-option .*fast/],
      [
        'export default (x) => x; export const args = [1]; export const specs = [spec("float32", [2])];',
        /^shape-mismatch .*spec/,
      ],
      [
        'import { checkNumerics as check } from "tracefuse";\nexport default (x) => check(np.log(x), "log"); export const args = [-1];',
        /^check-failed model\.ts:3:/,
      ],
    ])("explains %j", async (source, wanted) => {
      await run(HEAD, source);
      expect(await failure()).toMatch(wanted);
      expect([await page.textContent("#status"), await tables()]).toEqual(["Failed", {}]);
    });

    test.each(["setTimeout(() => missing(), 300);", "new Promise((go) => setTimeout(go, 300)).then(() => missing());"])(
      "a run that has ended still fails by %s",
      async (line) => {
        await run("export default () => 1;", line);
        await page.waitForSelector("#status:text-is('Failed')");
        expect(await failure()).toMatch(/^ReferenceError model\.ts:2:/);
      },
    );

    test("the timers and callbacks of a source end with it", async () => {
      await run(
        'setInterval(() => { globalThis.ticks = 1; console.log("interval"); }, 5);',
        "(async () => { for (;;) { await new Promise((go) => setTimeout(go, 5)); globalThis.ticks = 1; } })();",
        'globalThis.callback = () => console.log("callback");',
        "export default () => 1;",
      );
      await page.waitForSelector("#log:has-text('interval')");
      await run(
        "globalThis.ticks = 0; callback();",
        "await new Promise((go) => setTimeout(go, 100));",
        "console.log(ticks); export default () => 2;",
      );
      expect(await page.textContent("#log")).toBe("0\n");
    });

    test("runs on WebGPU", async () => {
      const lines = [
        'import { initWebGpu, np } from "tracefuse";',
        "export default (x) => x.mul(3).add(1); export const args = [np.array([1, 2, 3])];",
        'export const options = { target: "webgpu" };',
      ];
      await run(...lines);
      expect(await failure()).toMatch(/^no-webgpu .*initWebGpu/);
      await run(...lines, "await initWebGpu();");
      expect(await tables()).toEqual({ "output f32[3]": "4 7 10" });
      expect(await page.textContent("#status")).toMatch(/^Compiled for webgpu/);
    });

    test("a link that is opened in a running tab waits for Run", async () => {
      await run('setInterval(() => console.log("earlier"), 5); export default () => 1;');
      await page.goto(url + fragmentOf('console.log("shared"); export default () => 44;'));
      await page.waitForSelector("#link-notice");
      await page.waitForTimeout(100);
      expect([await page.textContent("#log"), await page.textContent("#result")]).toEqual(["", ""]);
      await page.click("#run");
      await until("done");
      expect([await page.textContent("#log"), await tables()]).toEqual(["shared\n", { "output f32[]": "44" }]);
    });

    test("shows any dtype and shape, and a stage may fail alone", async () => {
      await run(
        HEAD,
        "export const f = (wide, long, z) => ({ wide: wide.div(3), long: long.add(1), z, none: np.zeros([0, 2]), many: np.arange(100) });",
        'export const args = [Float64Array.of(1), 2n ** 60n, np.array(Float32Array.of(1, -2), { dtype: "complex64" })];',
      );
      expect(await tables()).toEqual({
        "wide f64[1]": String(1 / 3),
        "long i64[]": String(2n ** 60n + 1n),
        "z c64[1]": "1-2j",
        "none f32[0, 2]": "",
        "many i32[100]": "0 1 2 3 4 5 … 94 95 96 97 98 99",
      });
      expect(await stage("WGSL")).toMatch(/^unsupported-dtype.*float64/);
    });

    test("the source's text stays text, and it is traced once", async () => {
      const markup = "<img src=x onerror=alert(1)>";
      await run(
        HEAD,
        `const text = "${markup}";`,
        "export default () => { console.log(text, [np.ones([1])]); return { [text]: np.ones([]) }; };",
      );
      expect(await page.textContent("#log")).toBe(`${markup} [Tensor(shape=[1], dtype=float32, traced)]\n`);
      expect(await tables()).toEqual({ [`${markup} f32[]`]: "1" });
      expect(await stage("Traced")).toContain(markup);
      expect(await page.locator("main img[src=x]").count()).toBe(0);
      await run(`throw new Error("${markup}");`);
      expect(await failure()).toContain(markup);
    });

    test("Stop ends an endless loop in compiled code, whose IR is already shown", async () => {
      await write(
        HEAD,
        "export default (x) => lax.whileLoop((y) => y.greater(0), np.abs, x);",
        "export const args = [np.ones([])];",
      );
      await page.click("#run");
      await expect.poll(() => stage("Traced"), { timeout: 60_000 }).toContain("while");
      await stage("WGSL");
      expect(await page.textContent("#status")).toBe("Running…");
      await page.click("#stop");
      expect(await page.textContent("#status")).toBe("Stopped");
    });

    test("an edit ends an endless loop in JavaScript, whose printing is cut short", async () => {
      await write('for (;;) console.log("again");');
      await page.waitForSelector("#log:has-text('left out')");
      expect((await page.textContent("#log")).match(/again/g)).toHaveLength(200);
      await write("export default () => 42;");
      await page.waitForSelector("#result td:text-is('42')");
    });

    test("a gradient that one source registers is gone in the next", async () => {
      const lines = [
        'import { grad, nn, registerGradient } from "tracefuse";',
        "export default grad(nn.relu); export const args = [2];",
      ];
      await run(...lines, 'registerGradient("relu", (inputs, outputs, [cotangent]) => [cotangent.mul(5)]);');
      expect(await tables()).toEqual({ "output f32[]": "5" });
      await run(...lines);
      expect(await tables()).toEqual({ "output f32[]": "1" });
    });

    test("works by keyboard, and at the width of a phone", async () => {
      await page.getByRole("tab", { name: "Traced" }).press("ArrowLeft");
      expect(await page.textContent('[aria-selected="true"]:focus')).toBe("WAT");
      await page.setViewportSize({ width: 360, height: 640 });
      expect(await overflows(page)).toBe(false);
      await page.close();
    });
  });

  describe("drafts", () => {
    const FIRST = "export const first = () => 1;";
    const SECOND = "export const second = () => 2;";
    const EXAMPLE = { label: "Any batch size" };
    let context;
    let page;

    async function openTab(address = url, prepare = () => {}) {
      const tab = await context.newPage();
      tab.on("pageerror", (error) => errors.push(error.message));
      await prepare(tab);
      await tab.goto(address);
      return tab;
    }

    async function replaceAll(tab, source) {
      await tab.click(".cm-content");
      await tab.keyboard.press("ControlOrMeta+a");
      await tab.keyboard.insertText(source);
    }

    async function append(tab, text) {
      await tab.click(".cm-content");
      await tab.keyboard.press("ControlOrMeta+End");
      await tab.keyboard.type(text);
    }

    const shown = async (tab) => (await tab.locator(".cm-line").allTextContents()).join("\n");

    /** The source of each draft, as the menu opens it. */
    async function draftsIn(tab) {
      const ids = await tab.$$eval('optgroup[label="Your drafts"] option', (all) => all.map(({ value }) => value));
      const sources = [];
      for (const id of ids) {
        await tab.selectOption("#examples", id);
        sources.push(await shown(tab));
      }
      return sources.sort();
    }

    /** Accepts every dialog of `tab`, and gives the list of their types. */
    function acceptDialogs(tab) {
      const types = [];
      tab.on("dialog", (dialog) => {
        types.push(dialog.type());
        dialog.accept();
      });
      return types;
    }

    const fillStorage = (tab) =>
      tab.evaluate(() => {
        for (let size = 2 ** 22, i = 0; size >= 1; ) {
          try {
            localStorage.setItem(`${i++}`, "x".repeat(size));
          } catch {
            size >>= 1;
          }
        }
      });

    const sourcesRunIn = (tab) => tab.evaluate(() => globalThis.sourcesRun);

    beforeAll(async () => {
      context = await browser.newContext({ permissions: ["clipboard-read", "clipboard-write"] });
      context.setDefaultTimeout(60_000);
      // Drafts need no compiler, which is slow to load. This worker notes each source, and is done at once unless it loops.
      await context.addInitScript(() => {
        globalThis.sourcesRun = [];
        globalThis.Worker = class extends EventTarget {
          constructor() {
            super();
            this.#report({ kind: "ready", members: {} });
          }
          postMessage(source) {
            globalThis.sourcesRun.push(source);
            this.#report({ kind: "started" });
            if (source !== "for (;;);") this.#report({ kind: "done", reusable: true });
          }
          terminate() {}
          #report(data) {
            queueMicrotask(() => this.dispatchEvent(new MessageEvent("message", { data })));
          }
        };
      });
    });

    // A new tab is slow to open, so the tests share the first one.
    beforeEach(async () => {
      page ??= await openTab();
      // Storage is cleared from a file that runs no script, as the editor saves its state when it unloads.
      await page.goto(`${url}model/digits.js`);
      await page.evaluate(() => {
        localStorage.clear();
        sessionStorage.clear();
      });
      await page.goto(url);
    });

    afterEach(async () => {
      page.removeAllListeners("dialog");
      await Promise.all(context.pages().flatMap((tab) => (tab === page ? [] : tab.close())));
      if (page.isClosed()) page = undefined;
    });

    afterAll(() => context?.close());

    test("a function outlives an edit of an example, and a reload at once", async () => {
      const dialogs = acceptDialogs(page);
      await replaceAll(page, FIRST);
      await page.selectOption("#examples", EXAMPLE);
      const example = await shown(page);
      await append(page, "x");
      await page.reload();
      expect(await shown(page)).toBe(`${example}x`);
      await append(page, "y");
      expect(await draftsIn(page)).toEqual([FIRST, `${example}xy`].sort());
      await page.selectOption("#examples", EXAMPLE);
      expect([await shown(page), dialogs]).toEqual([example, []]);
    });

    test("a draft runs when it is opened, but one that never ended waits for Run after a reload", async () => {
      await replaceAll(page, FIRST);
      await page.selectOption("#examples", EXAMPLE);
      await page.reload();
      await page.selectOption("#examples", { index: 0 });
      expect((await sourcesRunIn(page)).at(-1)).toBe(FIRST);
      await replaceAll(page, "for (;;);");
      await page.waitForSelector('body[data-state="running"]');
      await page.reload();
      expect([await shown(page), await sourcesRunIn(page)]).toEqual(["for (;;);", []]);
      expect(await page.textContent("#status")).toContain("waits for Run");
    });

    test("neither Undo after a change of draft nor typing over everything loses one", async () => {
      await replaceAll(page, FIRST);
      await replaceAll(page, SECOND);
      await page.selectOption("#examples", { index: 1 });
      await page.click(".cm-content");
      await page.keyboard.press("ControlOrMeta+z");
      expect(await draftsIn(page)).toEqual([FIRST, SECOND]);
    });

    test("each tab keeps its own edits of one draft, through a reload and after it is closed", async () => {
      await replaceAll(page, FIRST);
      const other = await openTab();
      // A window that a page opens gets a copy of its sessionStorage, as a duplicated tab does.
      const [duplicate] = await Promise.all([context.waitForEvent("page"), page.evaluate(() => void open(location))]);
      const tabs = [other, duplicate, page];
      for (const [i, tab] of tabs.entries()) await append(tab, ` ${i}`);
      const wanted = tabs.map((_, i) => `${FIRST} ${i}`);
      for (const [i, tab] of tabs.entries()) {
        await tab.reload();
        expect(await shown(tab)).toBe(wanted[i]);
        await tab.close();
      }
      expect(await draftsIn(await openTab())).toEqual(wanted);
    });

    test.each([
      ["its editor showed the draft", FIRST, [FIRST]],
      ["two tabs left two texts", SECOND, [FIRST, SECOND]],
    ])("what version 0.1 stored opens, where %s", async (_, source, wanted) => {
      await page.evaluate((items) => void Object.assign(localStorage, items), {
        "tracefuse.draft": FIRST,
        "tracefuse.source": source,
      });
      const later = await openTab();
      expect(await shown(later)).toBe(source);
      await later.reload();
      expect(await draftsIn(later)).toEqual(wanted);
    });

    test("with full storage it says so, outlives a reload, and saves once there is room", async () => {
      const dialogs = acceptDialogs(page);
      await replaceAll(page, FIRST.repeat(9));
      await fillStorage(page);
      await replaceAll(page, SECOND);
      expect(await page.textContent("#saving")).toMatch(/^Not saved/);
      await page.reload();
      expect([await shown(page), dialogs]).toEqual([SECOND, ["beforeunload"]]);
      await page.selectOption("#examples", { index: 1 });
      await page.click("#delete");
      expect(await page.textContent("#saving")).toMatch(/^Saved/);
      expect(await draftsIn(await openTab())).toEqual([SECOND]);
    });

    test("with blocked storage every draft outlives a reload, and can be downloaded", async () => {
      const blockStorage = () => {
        const get = () => {
          throw new DOMException("Access is denied", "SecurityError");
        };
        for (const name of ["localStorage", "sessionStorage"]) Object.defineProperty(globalThis, name, { get });
      };
      const tab = await openTab(url, (opening) => opening.addInitScript(blockStorage));
      const dialogs = acceptDialogs(tab);
      await replaceAll(tab, FIRST);
      await replaceAll(tab, SECOND);
      await tab.reload();
      expect([await shown(tab), dialogs]).toEqual([SECOND, ["beforeunload"]]);
      const [download] = await Promise.all([tab.waitForEvent("download"), tab.click("#download")]);
      expect(readFileSync(await download.path(), "utf8")).toBe(SECOND);
      expect(await draftsIn(tab)).toEqual([FIRST, SECOND]);
    });

    test("a link shows its source, runs it only on Run, and changes no draft", async () => {
      await replaceAll(page, SECOND);
      await page.click("#share");
      await page.getByText("Link copied").waitFor();
      const link = await page.evaluate(() => navigator.clipboard.readText());
      acceptDialogs(page);
      await page.click("#delete");
      await replaceAll(page, FIRST);

      const visitor = await openTab(link);
      await visitor.reload();
      await append(visitor, "x");
      await visitor.waitForTimeout(400);
      expect([await shown(visitor), await sourcesRunIn(visitor)]).toEqual([SECOND, []]);
      expect(await visitor.isDisabled("#delete")).toBe(true);
      expect(await draftsIn(page)).toEqual([FIRST]);

      await visitor.click("#run");
      expect([visitor.url(), await sourcesRunIn(visitor)]).toEqual([url, [SECOND]]);
      expect(await visitor.isVisible("#link-notice")).toBe(false);
      await append(visitor, "x");
      expect(await draftsIn(visitor)).toEqual([FIRST, `${SECOND}x`]);
    });

    test("a link that is discarded, or damaged, leaves the draft that was open", async () => {
      await replaceAll(page, FIRST);
      await page.goto(url + fragmentOf(SECOND));
      await page.click("#discard");
      expect([page.url(), await shown(page)]).toEqual([url, FIRST]);
      await page.goto(url + fragmentOf(SECOND).slice(0, -5));
      await page.getByText("The link is damaged").waitFor();
      expect([await shown(page), await draftsIn(page)]).toEqual([FIRST, [FIRST]]);
      expect(await sourcesRunIn(page)).not.toContain(SECOND);
    });

    test("Delete asks first", async () => {
      await replaceAll(page, FIRST);
      await replaceAll(page, SECOND);
      page.once("dialog", (dialog) => dialog.dismiss());
      await page.click("#delete");
      expect(await draftsIn(page)).toEqual([FIRST, SECOND]);
      await page.selectOption("#examples", { index: 0 });
      acceptDialogs(page);
      await page.click("#delete");
      expect([await shown(page), await draftsIn(page)]).toEqual([FIRST, [FIRST]]);
    });
  });

  describe("the digits", () => {
    let server;
    let page;
    const reading = () => page.textContent("#digit");
    const percentages = async () => (await page.locator(".percent").allTextContents()).map(Number.parseFloat);

    /** `strokes` in a square of `size` at `left` and `top`, all as shares of the pad. */
    async function onPad(strokes, size, left, top) {
      const { x, y, width } = await page.locator("#pad").boundingBox();
      return placed(strokes, size * width, x + left * width, y + top * width);
    }

    beforeAll(async () => {
      // A plain server, with the site in a subfolder.
      server = await serveFolder(`${root}build`);
      page = await newPage({ hasTouch: true });
      await page.goto(`${server.origin}/playground/digits.html`);
      await page.waitForSelector("#weights-note:not(:empty)");
    });

    afterEach(async () => {
      if (await page.isEnabled("#clear")) await page.click("#clear");
      expect(await reading()).toBe("");
    });

    afterAll(async () => {
      await page?.close();
      server?.close();
    });

    test("loads the artefact and no compiler, and states what that cost", async () => {
      const sizeOf = (name) => statSync(`${root}build/playground/model/${name}`).size;
      const fetched = await page.evaluate(() =>
        performance.getEntriesByType("resource").map((entry) => entry.decodedBodySize),
      );
      expect(fetched.reduce((a, b) => a + b) - sizeOf("digits.weights.bin")).toBeLessThan(50_000);
      expect(page.workers()).toEqual([]);
      expect(await page.locator("nav [aria-current]").allTextContents()).toEqual(["Digits"]);
      expect(await page.textContent("#code-size")).toBe(
        `${((sizeOf("digits.js") + sizeOf("digits.wasm")) / 1000).toFixed(1)} kB`,
      );
      expect(await page.textContent("#weights-size")).toBe("407 kB");
      expect(await page.textContent("#call-time")).toMatch(/^[\d.]+ [µm]s$/);
    });

    const PLACES = [
      [0.8, 0.1, 0.1],
      [0.2, 0.03, 0.05],
      [0.4, 0.57, 0.55],
    ];

    test.each(DRAWN_DIGITS.map((_, digit) => [digit, ...PLACES[digit % 3]]))(
      "reads a %i of size %f from the mouse",
      async (digit, ...place) => {
        for (const [first, ...rest] of await onPad(DRAWN_DIGITS[digit], ...place)) {
          await page.mouse.move(...first);
          await page.mouse.down();
          for (const point of rest) await page.mouse.move(...point);
          await page.mouse.up();
        }
        expect(await reading()).toBe(String(digit));
        const shown = await percentages();
        expect(shown.indexOf(Math.max(...shown))).toBe(digit);
        expect(shown.reduce((a, b) => a + b)).toBeCloseTo(100, 0);
      },
    );

    test.each([
      [375, 553],
      [320, 480],
      [412, 780],
      [667, 331],
      [568, 320],
    ])("the pad and the digit are both in view on a phone of %i × %i", async (width, height) => {
      await page.setViewportSize({ width, height });
      for (const id of ["#pad", "#digit"]) {
        const box = await page.locator(id).boundingBox();
        expect(box.y + box.height).toBeLessThanOrEqual(height);
      }
      expect(await overflows(page)).toBe(false);
    });

    test("reads a finger on a phone before it is lifted, and Undo takes back a stroke", async () => {
      await page.setViewportSize({ width: 360, height: 640 });
      expect(await overflows(page)).toBe(false);
      const session = await page.context().newCDPSession(page);
      const touch = (type, ...points) =>
        session.send("Input.dispatchTouchEvent", { type, touchPoints: points.map(([x, y]) => ({ x, y })) });
      const [bent, upright] = await onPad(DRAWN_DIGITS[4], 0.6, 0.2, 0.2);
      for (const [digit, [first, ...rest]] of [
        ["1", upright],
        ["4", bent],
      ]) {
        await touch("touchStart", first);
        for (const point of rest) await touch("touchMove", point);
        await expect.poll(reading, { timeout: 10_000 }).toBe(digit);
        await touch("touchEnd");
      }
      await page.click("#undo");
      expect(await reading()).toBe("1");
    });

    test("reads a digit from the keyboard", async () => {
      await page.focus("#pad");
      const slant = ["ArrowDown", "ArrowDown", "ArrowDown", "ArrowLeft"];
      for (const key of ["Space", ...Array(7).fill("ArrowRight"), ...slant, ...slant, ...slant, "Space"])
        await page.keyboard.press(key);
      expect(await reading()).toBe("7");
    });
  });

  // Firefox starts while the benchmark page is running.
  test.concurrent.skipIf(!hasFirefox)("in Firefox, an error has its code, message and line", async () => {
    /** Runs in the page. Opens each link in a frame, presses Run, and collects the failure. */
    async function failuresOf(fragments) {
      const frame = document.body.appendChild(document.createElement("iframe"));
      const find = (selector) => frame.contentDocument.querySelector(selector);
      const until = async (selector) => {
        while (!find(selector)) await new Promise((resolve) => setTimeout(resolve, 10));
      };
      const failures = [];
      for (const fragment of fragments) {
        frame.src = `site/index.html${fragment}`;
        await until("#link-notice:not([hidden])");
        find("#run").click();
        await until('body[data-state="done"]');
        const parts = find("#failure").querySelectorAll("code, button, p");
        failures.push(Array.from(parts, (part) => part.textContent.replace(/\s+/g, " ")).join(" "));
      }
      return failures;
    }
    const folder = folderWith();
    symlinkSync(`${root}build/playground`, join(folder, "site"));
    const fragments = FAULTS.map(([source]) => fragmentOf(`${HEAD}\n${source}`));
    expect(await inFirefox(folder, failuresOf, fragments)).toEqual(
      FAULTS.map(([, text]) => expect.stringMatching(text)),
    );
  });

  describe.concurrent("the benchmark page", () => {
    test("checks and times each workload, and copies a table with the adapter's name", async () => {
      const page = await newPage({ permissions: ["clipboard-read", "clipboard-write"] });
      await page.goto(`${url}benchmark.html`);
      await page.click("#run");
      await page.click("#copy", { timeout: 150_000 });
      await page.getByText("Copied").waitFor();
      const copied = await page.evaluate(() => navigator.clipboard.readText());
      const { vendor, isFallbackAdapter } = await page.evaluate(async () => {
        const { info } = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
        return { vendor: info.vendor, isFallbackAdapter: info.isFallbackAdapter };
      });
      expect(copied).toContain(`- Adapter: ${vendor}`);
      expect(copied.includes("software adapter")).toBe(isFallbackAdapter);
      expect(copied.match(/\| right \(.*\) \| [\d.]+ [µm]?s \|/g), copied).toHaveLength(9);
      await page.setViewportSize({ width: 360, height: 640 });
      expect(await overflows(page)).toBe(false);
      await page.close();
    }, 180_000);

    test("says so where there is no WebGPU", async () => {
      const page = await newPage();
      await page.addInitScript(() => delete Navigator.prototype.gpu);
      await page.goto(`${url}benchmark.html`);
      await page.getByText("This host has no WebGPU").waitFor();
      expect(await page.isDisabled("#run")).toBe(true);
    });
  });
});
