import { existsSync, readdirSync } from "node:fs";
import { join, posix } from "node:path";
import { expect, test } from "vitest";
import { agrees, blocksOf, PAGES, ROOT, textOf, withoutBlocks } from "./pages.js";

const linksIn = (page) =>
  [
    ...withoutBlocks(textOf(page))
      .replace(/`.*?`/g, "")
      .matchAll(/\]\(([^)\s]+)\)|<img src="([^"]+)"/g),
  ]
    .map(([, link, image]) => link ?? image)
    .filter((link) => !/^\w+:/.test(link))
    .map((link) => link.split("#"))
    .map(([path, anchor]) => ({ file: path ? posix.join(posix.dirname(page), path) : page, anchor }));

/** The anchors that GitHub gives to the headings of `page`. */
const anchorsOf = (page) =>
  [...withoutBlocks(textOf(page)).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\p{L}\d_ -]/gu, "")
      .replaceAll(" ", "-"),
  );

test.each(PAGES)("every link in %s leads to a file, and to its heading", (page) => {
  const isBroken = ({ file, anchor }) => !existsSync(join(ROOT, file)) || (anchor && !anchorsOf(file).includes(anchor));
  expect(linksIn(page).filter(isBroken)).toEqual([]);
});

test("the README links to every page", () => {
  const linked = ["README.md", ...linksIn("README.md").map(({ file }) => file)];
  expect(PAGES.filter((page) => !linked.includes(page))).toEqual([]);
});

test("every source file that the docs name exists", () => {
  const folders = readdirSync(ROOT).filter((name) => /^[a-z]+$/.test(name) && !["dist", "build"].includes(name));
  const path = new RegExp(`(?<=\`)(?:${folders.join("|")})/[\\w./-]*(?=\`)`, "g");
  const named = PAGES.flatMap((page) => withoutBlocks(textOf(page)).match(path) ?? []);
  expect(named.length).toBeGreaterThan(20);
  expect(named.filter((file) => !existsSync(join(ROOT, file)))).toEqual([]);
});

test("the pages on internals name no file that has moved or gone", () => {
  const sources = [
    "runtime",
    "compiler",
    "library",
    "formats",
    "ort",
    "cli",
    "vite",
    "scripts",
    "test/support",
  ].flatMap((folder) => readdirSync(join(ROOT, folder), { recursive: true }).map((file) => `/${folder}/${file}`));
  const pages = PAGES.filter((page) => /architecture|internals/.test(page));
  const named = pages.flatMap((page) => textOf(page).match(/(?<=`)[\w/-]+\.ts(?=`)/g) ?? []);
  expect(named.filter((file) => !sources.some((source) => source.endsWith(`/${file}`)))).toEqual([]);
});

test("docs/reference/errors.md gives a cause and a remedy for each code, and for no other", () => {
  const [, union] = /type ErrorCode =([^;]*);/.exec(textOf("runtime/errors.ts"));
  const rows = [...textOf("docs/reference/errors.md").matchAll(/^\| `([\w-]+)` +\| \S.* \| \S.* \|$/gm)];
  expect(rows.map(([, code]) => `"${code}"`).sort()).toEqual(union.match(/"[\w-]+"/g).sort());
});

test("a block is run unless a mark gives a reason, and the text after it is its output", () => {
  const page =
    "```ts\na\n```\n\n```\nb\n```\n<!-- not run: a GPU -->\n\n```sh\nc\n```\n<!-- not run -->\n```js\nd\n```\n";
  expect(blocksOf(page)).toMatchObject([
    { kind: "script", code: "a\n", output: "b\n", runs: true },
    { kind: "shell", code: "c\n", runs: false, checked: true },
    { kind: "script", code: "d\n", runs: true },
  ]);
});

test("output must agree in all but spacing and what is left out", () => {
  expect(agrees("x:  [1, 2]\nin 3 ms\n", "x: [1, 2] in … ms")).toBe(true);
  expect(agrees("x: [1, 2]", "x: [1, 3]")).toBe(false);
  expect(agrees("0.51", "0.5")).toBe(false);
});
