// The page with the editor. The compiler is loaded only in the worker.

import { byId, enableThemeSwitch, readStored, writeStored } from "../page.ts";
import type { Failure, Report } from "../protocol.ts";
import { DraftMenu } from "./draft-menu.ts";
import { Drafts } from "./drafts.ts";
import { Editor } from "./editor.ts";
import { isShareFragment, sourceIn } from "./link.ts";
import { ResultPane } from "./result-pane.ts";
import { Runner } from "./runner.ts";
import { Stages } from "./stages.ts";
import { blameUnclosed } from "./unclosed.ts";

const TYPING_PAUSE_MS = 250;
/** A run that an edit starts is stopped after this long: half-typed loops often have no end. */
const AUTOMATIC_SECONDS = 20;

const stopButton = byId<HTMLButtonElement>("stop");
const drafts = new Drafts();
const stages = new Stages();
const result = new ResultPane((position) => editor.goTo(position));
let typingTimer: ReturnType<typeof setTimeout> | undefined;
/** Whether the editor shows the source of a link, which the visitor has not yet agreed to run. */
let showsLink = false;

function setState(state: "loading" | "running" | "done" | "stopped", text: string): void {
  document.body.dataset.state = state;
  byId("status").textContent = text;
  stopButton.disabled = state !== "running" && state !== "loading";
  if (!showsLink) writeStored("state", state);
}

/** A failure can come after the run is done, from a timer or a promise that the source left behind. */
function showFailure(reported: Failure): void {
  if (result.hasFailed) return;
  const failure = blameUnclosed(reported, editor.source);
  editor.mark(failure);
  result.showFailure(failure);
  if (document.body.dataset.state === "done") setState("done", result.summary);
}

function showReport(report: Report): void {
  switch (report.kind) {
    case "ready":
      editor.members = report.members;
      return;
    case "log":
      return result.print(report.text);
    case "stage":
      return stages.set(report.stage, report.content);
    case "result":
      return result.showResult(report);
    case "failure":
      return showFailure(report.failure);
    case "done":
      return setState("done", result.summary);
  }
}

const runner = new Runner({
  loading: () => setState("loading", "Loading the compiler…"),
  started() {
    setState("running", "Running…");
    result.beginRun();
    editor.mark();
  },
  report: showReport,
  stopped: (reason) => setState("stopped", reason),
});

function run(seconds?: number): void {
  clearTimeout(typingTimer);
  stages.markStale();
  result.markStale();
  runner.run(editor.source, seconds);
}

/** Only this, a press of Run or of its key, runs the source of a link. The source then becomes a new draft. */
function runOnRequest(): void {
  if (showsLink) {
    drafts.adopt(editor.source);
    openDraft();
  }
  run();
}

function stop(): void {
  clearTimeout(typingTimer);
  runner.stop("Stopped");
}

function setShowsLink(value: boolean): void {
  showsLink = value;
  menu.showsLink = value;
  byId("link-notice").hidden = !value;
}

/** Shows the current draft or example, and takes any share link out of the address bar. */
function openDraft(): void {
  if (isShareFragment(location.hash)) history.replaceState(history.state, "", location.pathname + location.search);
  editor.open(drafts.shownSource);
  stages.markLine(1);
  setShowsLink(false);
}

function openAndRunDraft(): void {
  openDraft();
  run(AUTOMATIC_SECONDS);
}

/** Shows the source of the link in the address bar. It is read-only, as an edit would run it and save it. */
function openLink(): void {
  const source = sourceIn(location.hash);
  setShowsLink(true);
  stop();
  stages.clear();
  result.clear();
  if (source === undefined) {
    openDraft();
    setState("stopped", "The link is damaged or cut short, so its source is not shown.");
    return;
  }
  editor.open(source, { readOnly: true });
  setState("stopped", "Not run");
}

const editor = new Editor(byId("editor"), drafts.shownSource, {
  edited(source, replacedAll) {
    drafts.edit(source, replacedAll);
    menu.update();
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => run(AUTOMATIC_SECONDS), TYPING_PAUSE_MS);
  },
  moved: (line) => stages.markLine(line),
  run: runOnRequest,
});
const menu = new DraftMenu(drafts, editor, openAndRunDraft);

enableThemeSwitch();
byId("run").addEventListener("click", runOnRequest);
byId("discard").addEventListener("click", openAndRunDraft);
stopButton.addEventListener("click", () => {
  stop();
  byId("run").focus();
});
addEventListener("hashchange", () => {
  if (isShareFragment(location.hash)) openLink();
  else if (showsLink) openAndRunDraft();
});

if (isShareFragment(location.hash)) openLink();
// A source that fills the memory crashes the tab. Running it again on load would lock the user out.
else if (readStored("state") === "running") setState("stopped", "The last run never ended, so this one waits for Run.");
else run(AUTOMATIC_SECONDS);
