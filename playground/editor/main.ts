// The page with the editor. The compiler is in the worker alone.

import { byId, enableThemeSwitch, formatDuration, recall, remember } from "../page.ts";
import type { Report } from "../protocol.ts";
import { DraftMenu } from "./draft-menu.ts";
import { Drafts } from "./drafts.ts";
import { Editor } from "./editor.ts";
import { failureBox, tensorTable } from "./outcome.ts";
import { Runner } from "./runner.ts";
import { Stages } from "./stages.ts";

const TYPING_PAUSE_MS = 250;
/** A run that an edit starts is stopped after this long: half-typed loops often have no end. */
const AUTOMATIC_SECONDS = 20;

const [status, failure, result, log] = ["status", "failure", "result", "log"].map((id) => byId(id));
const stopButton = byId<HTMLButtonElement>("stop");
const drafts = new Drafts();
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

const editor = new Editor(byId("editor"), drafts.shownSource, {
  edited(source, replacedAll) {
    drafts.edit(source, replacedAll);
    menu.update();
    clearTimeout(typing);
    typing = setTimeout(() => run(AUTOMATIC_SECONDS), TYPING_PAUSE_MS);
  },
  moved: (line) => stages.markLine(line),
  run: () => run(),
});

const menu = new DraftMenu(drafts, editor, () => {
  editor.open(drafts.shownSource);
  stages.markLine(1);
  run(AUTOMATIC_SECONDS);
});

enableThemeSwitch();
byId("run").addEventListener("click", () => run());
stopButton.addEventListener("click", () => {
  clearTimeout(typing);
  runner.stop("Stopped");
  byId("run").focus();
});

// A source that fills the memory takes the tab with it. Running it again on load would lock the reader out.
if (recall("state") === "running") setState("stopped", "The last run never ended, so this one waits for Run.");
else run(AUTOMATIC_SECONDS);
