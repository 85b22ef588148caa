// The viewer's page. scripts/build.js bundles it, with its style sheet, into a string for html.ts.
import type { ViewerData } from "../data.ts";
import { button, html } from "./dom.ts";
import type { Pane } from "./pane.ts";
import { splitter } from "./splitter.ts";
import { Viewer } from "./viewer.ts";

const data: ViewerData = JSON.parse(document.getElementById("data")?.textContent ?? "");
const viewer = new Viewer(data);
const { source, ir, graph, kernels, code } = viewer;
const panes: Pane[] = [source, ir, graph, kernels, code];

/** The pane that the keyboard works in. */
let active: Pane = ir;
for (const pane of panes) {
  pane.element.addEventListener("focusin", () => {
    active = pane;
  });
}

const changed = data.passes.map(({ snapshot }, i) => snapshot !== data.passes[i - 1]?.snapshot);
const passes = html(
  "select",
  { id: "pass", "aria-label": "Pass" },
  data.passes.map(({ name }, i) => html("option", {}, [`${i}  ${name}${changed[i] ? "" : " (no change)"}`])),
);
passes.addEventListener("change", () => viewer.showPass(passes.selectedIndex));

function showPass(index: number): void {
  if (index < 0) return;
  passes.selectedIndex = index;
  viewer.showPass(index);
}
const nextPass = (): void => showPass(changed.indexOf(true, passes.selectedIndex + 1));
const previousPass = (): void => showPass(changed.slice(0, passes.selectedIndex).lastIndexOf(true));

const search = html("input", { type: "search", placeholder: "Search", "aria-label": "Search", spellcheck: "false" });
search.addEventListener("input", () => viewer.search(search.value));

/** Goes to the next match in the active pane. After its last one the search goes on in the next pane, and so round. */
function nextMatch(direction: 1 | -1): void {
  const visible = viewer.listings.filter(({ element }) => !element.hidden);
  const listings = direction > 0 ? visible : visible.toReversed();
  const current = listings.findIndex((listing) => listing === (active === graph ? ir : active));
  if (listings[current]?.stepToMatch(direction)) return;
  const others = [...listings.slice(current + 1), ...listings.slice(0, current + 1)];
  const next = others.find(({ matches }) => matches.length > 0);
  if (!next) return;
  next.goToEndMatch(direction);
  active = next;
  if (document.activeElement !== search) next.body.focus();
}

function switchTheme(): void {
  const { style } = document.documentElement;
  const dark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = dark ? "light" : "dark";
}

function clear(): void {
  search.value = "";
  viewer.search("");
  viewer.clear();
  active.body.focus();
}

const KEYS: Record<string, () => void> = {
  ArrowDown: () => active.step(1),
  ArrowUp: () => active.step(-1),
  j: () => active.step(1),
  k: () => active.step(-1),
  "]": nextPass,
  "[": previousPass,
  "/": () => {
    search.focus();
    search.select();
  },
  n: () => nextMatch(1),
  N: () => nextMatch(-1),
  "+": () => graph.camera.zoom(1.25),
  "=": () => graph.camera.zoom(1.25),
  "-": () => graph.camera.zoom(0.8),
  f: () => graph.camera.fit(),
  t: switchTheme,
  Escape: clear,
  ...Object.fromEntries(panes.map((pane, i) => [i + 1, () => pane.toggle.click()])),
};

function actionFor({ key, target, shiftKey }: KeyboardEvent): (() => void) | undefined {
  if (target === search) return { Enter: () => nextMatch(shiftKey ? -1 : 1), Escape: clear }[key];
  if (target === passes && key.startsWith("Arrow")) return undefined;
  return KEYS[key];
}

document.addEventListener("keydown", (event) => {
  // Some keyboards type brackets with AltGr, which reads as Ctrl and Alt together.
  const action = event.metaKey || (event.ctrlKey && !event.altKey) ? undefined : actionFor(event);
  if (!action) return;
  event.preventDefault();
  action();
});

const HELP = { "↑ ↓": "step", "[ ]": "pass", "/": "search", "1–5": "panes", f: "fit", t: "theme", esc: "clear" };

const column = (top: Pane, bottom: Pane): HTMLElement =>
  html("div", { class: "column" }, [top.element, splitter("y"), bottom.element]);

document.title = `${data.name} · tracefuse`;
document.body.append(
  html("nav", {}, [
    html("h1", {}, [data.name]),
    html("span", { class: "summary" }, [`${data.model} · ${data.target}`]),
    html("div", { class: "group" }, [
      button("‹", "Previous pass ([)", previousPass),
      passes,
      button("›", "Next pass (])", nextPass),
    ]),
    search,
    html(
      "div",
      { class: "group" },
      panes.map((pane) => pane.toggle),
    ),
    html("div", { class: "group" }, [button("◐", "Light or dark (t)", switchTheme)]),
  ]),
  html("main", {}, [column(source, ir), splitter("x"), graph.element, splitter("x"), column(kernels, code)]),
  html("footer", {}, [
    viewer.status,
    ...Object.entries(HELP).map(([keys, what]) => html("span", {}, [html("kbd", {}, [keys]), what])),
  ]),
);
showPass(data.opening);
