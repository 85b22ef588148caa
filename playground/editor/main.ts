// The page with the editor. The compiler is in the worker alone.

import { byId, enableThemeSwitch, formatDuration, recall, remember } from "../page.ts";
import type { Report } from "../protocol.ts";
import { Editor } from "./editor.ts";
import { EXAMPLES } from "./examples.ts";
import { failureBox, tensorTable } from "./outcome.ts";
import { Runner } from "./runner.ts";
import { Stages } from "./stages.ts";

const TYPING_PAUSE_MS = 250;
/** A run that an edit starts is stopped after this long: half-typed loops often have no end. */
const AUTOMATIC_SECONDS = 20;

const [status, failure, result, log] = ["status", "failure", "result", "log"].map((id) => byId(id));
const stopButton = byId<HTMLButtonElement>("stop");
const menu = byId<HTMLSelectElement>("examples");
const draft = new Option("Your code");
const stages = new Stages();
let typing: ReturnType<typeof setTimeout> | undefined;
let summary = "";

function setState(state: "loading" | "running" | "done" | "stopped", text: string): void {
  document.body.dataset.state = state;
  status.textContent = text;
  stopButton.disabled = state !== "running" && state !== "loading";
  remember("state", state);
}

function show(report: Report): void {
  switch (report.kind) {
    case "ready":
      editor.members = report.members;
      return;
    case "log":
      return log.append(`${report.text}\n`);
    case "stage":
      return stages.set(report.stage, report.content);
    case "result":
      summary = `Compiled for ${report.target} and run in ${formatDuration(report.milliseconds)}`;
      result.classList.remove("stale");
      return result.replaceChildren(...report.tables.map(tensorTable));
    case "failure":
      summary = "Failed";
      editor.mark(report.failure);
      result.replaceChildren();
      return failure.replaceChildren(failureBox(report.failure, (position) => editor.goTo(position)));
    case "done":
      return setState("done", summary);
  }
}

const runner = new Runner({
  loading: () => setState("loading", "Loading the compiler…"),
  started() {
    setState("running", "Running…");
    for (const element of [failure, log]) element.replaceChildren();
    editor.mark();
  },
  report: show,
  stopped: (reason) => setState("stopped", reason),
});

function run(seconds?: number): void {
  clearTimeout(typing);
  stages.outdate();
  result.classList.add("stale");
  runner.run(editor.source, seconds);
}

/** Shows in the menu which example `source` is. Any other source is the draft, which outlives a look at an example. */
function keep(source: string): void {
  const example = EXAMPLES.findIndex((candidate) => candidate.source === source);
  remember("source", source);
  if (example < 0) {
    draft.value = source;
    remember("draft", source);
  }
  if (draft.hasAttribute("value")) menu.append(draft);
  menu.selectedIndex = example < 0 ? EXAMPLES.length : example;
}

const editor = new Editor(byId("editor"), recall("source") ?? EXAMPLES[0].source, {
  edited(source) {
    keep(source);
    clearTimeout(typing);
    typing = setTimeout(() => run(AUTOMATIC_SECONDS), TYPING_PAUSE_MS);
  },
  moved: (line) => stages.markLine(line),
  run: () => run(),
});

enableThemeSwitch();
menu.append(...EXAMPLES.map(({ title, source }) => new Option(title, source)));
const kept = recall("draft");
if (kept !== undefined) draft.value = kept;
keep(editor.source);

menu.addEventListener("change", () => {
  editor.source = menu.value;
  run(AUTOMATIC_SECONDS);
});
byId("run").addEventListener("click", () => run());
stopButton.addEventListener("click", () => {
  clearTimeout(typing);
  runner.stop("Stopped");
  byId("run").focus();
});

// A source that fills the memory takes the tab with it. Running it again on load would lock the reader out.
if (recall("state") === "running") setState("stopped", "The last run never ended, so this one waits for Run.");
else run(AUTOMATIC_SECONDS);
