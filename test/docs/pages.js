// Reads the Markdown pages into blocks. CONTRIBUTING.md says what each kind of block and mark means.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";

export const ROOT = fileURLToPath(new URL("../..", import.meta.url));

export const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  ...readdirSync(join(ROOT, "docs"), { recursive: true })
    .filter((file) => file.endsWith(".md"))
    .map((file) => `docs/${file}`),
];

export const textOf = (page) => readFileSync(join(ROOT, page), "utf8");

const FENCE = /^(?: *<!-- (.*) -->\n+)?( *)(`{3,})(\w*).*\n([\s\S]*?)^\2\3$/gm;
const MARK = /^not run( or checked)?: \S/;
const KINDS = { ts: "script", typescript: "script", js: "script", javascript: "script", sh: "shell", bash: "shell" };

export const withoutBlocks = (text) => text.replace(FENCE, "");

/** A block that starts with `$ ` is a command, and then what it prints. */
function classify(language, code) {
  const [, command, output] = /^\$ (.*)\n([\s\S]*)/.exec(code) ?? [];
  if (command) return { kind: "shell", code: command, output };
  return { kind: KINDS[language] ?? (code.startsWith("tracefuse-ir") ? "ir" : "text"), code };
}

/** The fenced blocks of `text`. Plain text or a diff right after code is no block, but the `output` of that code. */
export function blocksOf(text) {
  const blocks = [];
  let end = 0;
  for (const { 0: whole, 1: comment = "", 2: indent, 4: language, 5: body, index } of text.matchAll(FENCE)) {
    const code = body.replace(new RegExp(`^${indent}`, "gm"), "");
    const last = blocks.at(-1);
    const adjacent = text.slice(end, index).trim() === "";
    end = index + whole.length;
    const follows = adjacent && ["script", "shell"].includes(last?.kind) && last.output === undefined;
    if (follows && !comment && ["", "text", "diff"].includes(language) && !code.startsWith("$ ")) {
      last.output = code;
      continue;
    }
    const mark = MARK.exec(comment);
    const line = text.slice(0, index).split("\n").length;
    const runs = comment === "needs WebGPU" ? process.env.TRACEFUSE_TEST_GPU === "1" : !mark;
    blocks.push({ line, language, runs, checked: !mark?.[1], ...classify(language, code) });
  }
  return blocks;
}

const tidy = (text) => text.trim().replace(/\s+/g, " ");

/** Whether `printed` is what the docs show, spacing aside. `…` stands for anything. */
export function agrees(printed, shown) {
  const parts = shown.split("…").map((part) => tidy(part).replace(/[.*+?^${}()|[\]\\]/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`).test(tidy(printed));
}

/** What the comments after calls of `console.log` say that they print. */
export const shownInComments = (code) =>
  [...code.matchAll(/console\.log\([^;]*\); \/\/ (.*)/g)].map(([, text]) => text);
