import { byId } from "../page.ts";
import type { Draft, Drafts } from "./drafts.ts";
import { EXAMPLES } from "./examples.ts";
import { fragmentOf } from "./link.ts";

const TITLE_LENGTH = 28;
const WHEN = new Intl.DateTimeFormat(undefined, { month: "short", day: "numeric", hour: "numeric", minute: "2-digit" });

const SAVED = "Saved in this browser";
const UNSAVED = "Not saved: the browser's storage is full or blocked. Download your drafts before you close this tab.";

/** The name of the exported function, or else the first line that is not an import. */
function titleOf(source: string): string {
  const name = /^export (?:default )?(?:async )?(?:function|const) (?!(?:args|specs|options)\b)([\w$]+)/m.exec(
    source,
  )?.[1];
  const title = name ?? /^(?!import\b) *(\S.*)/m.exec(source)?.[1] ?? "Untitled";
  return title.length > TITLE_LENGTH ? `${title.slice(0, TITLE_LENGTH)}…` : title;
}

const optionFor = ({ id, source, edited }: Draft) => new Option(`${titleOf(source)} · ${WHEN.format(edited)}`, id);

function group(label: string, options: readonly HTMLOptionElement[]): HTMLOptGroupElement[] {
  const element = Object.assign(document.createElement("optgroup"), { label });
  element.append(...options);
  return options.length > 0 ? [element] : [];
}

function download(source: string): void {
  const href = URL.createObjectURL(new Blob([source], { type: "text/plain" }));
  Object.assign(document.createElement("a"), { href, download: "model.ts" }).click();
}

function showMessage(text: string, isWarning = false): void {
  const element = byId("saving");
  // A screen reader announces every assignment, even of the same text.
  if (element.textContent !== text) element.textContent = text;
  element.classList.toggle("warning", isWarning);
}

async function share(source: string): Promise<void> {
  if (source === "") return showMessage("There is nothing to share.");
  const fragment = fragmentOf(source);
  if (!fragment) return showMessage("This source is too long for a link. Download it instead.", true);
  const link = new URL(fragment, location.href).href;
  try {
    await navigator.clipboard.writeText(link);
    showMessage("Link copied");
  } catch {
    prompt("Copy this link:", link);
  }
}

/** The menu of drafts and examples above the editor, and the bar below it. */
export class DraftMenu {
  readonly #drafts: Drafts;
  readonly #menu = byId<HTMLSelectElement>("examples");
  #showsLink = false;

  /** `open` is called when the editor should show another source. */
  constructor(drafts: Drafts, editor: { readonly source: string }, open: () => void) {
    this.#drafts = drafts;
    this.#menu.addEventListener("change", () => {
      drafts.show(this.#menu.value);
      open();
    });
    byId("share").addEventListener("click", () => share(editor.source));
    byId("download").addEventListener("click", () => download(editor.source));
    byId("delete").addEventListener("click", () => {
      if (!drafts.shown || !confirm(`Delete the draft "${titleOf(editor.source)}"?`)) return;
      drafts.remove(drafts.shown);
      open();
    });
    addEventListener("storage", () => this.update());
    this.update();
  }

  /** Whether the editor shows the source of a link, which is neither a draft nor an example. */
  set showsLink(value: boolean) {
    this.#showsLink = value;
    this.update();
  }

  update(): void {
    const { all, hasUnsaved } = this.#drafts;
    const shown = this.#showsLink ? "link" : this.#drafts.shown;
    const examples = EXAMPLES.map(({ title, id }) => new Option(title, id));
    this.#menu.replaceChildren(...group("Your drafts", all.map(optionFor)), ...group("Examples", examples));
    if (this.#showsLink) this.#menu.prepend(new Option("From a link", "link"));
    this.#menu.value = shown ?? "";

    const isDraft = all.some(({ id }) => id === shown);
    byId<HTMLButtonElement>("delete").disabled = !isDraft;
    if (hasUnsaved) showMessage(UNSAVED, true);
    else if (this.#showsLink) showMessage("Read-only until you run it");
    else showMessage(isDraft ? SAVED : "An edit begins a new draft");
  }
}
