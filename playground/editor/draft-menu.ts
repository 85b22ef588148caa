import { byId } from "../page.ts";
import type { Draft, Drafts } from "./drafts.ts";
import { EXAMPLES } from "./examples.ts";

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

/** The menu of drafts and examples above the editor, and the bar below it. */
export class DraftMenu {
  readonly #drafts: Drafts;
  readonly #menu = byId<HTMLSelectElement>("examples");

  /** `open` is called when the editor should show another source. */
  constructor(drafts: Drafts, editor: { readonly source: string }, open: () => void) {
    this.#drafts = drafts;
    const openShown = (): void => {
      open();
      this.update();
    };
    this.#menu.addEventListener("change", () => {
      drafts.show(this.#menu.value);
      openShown();
    });
    byId("download").addEventListener("click", () => download(editor.source));
    byId("delete").addEventListener("click", () => {
      if (!drafts.shown || !confirm(`Delete the draft "${titleOf(editor.source)}"?`)) return;
      drafts.remove(drafts.shown);
      openShown();
    });
    addEventListener("storage", () => this.update());
    this.update();
  }

  update(): void {
    const { all, shown, hasUnsaved } = this.#drafts;
    const examples = EXAMPLES.map(({ title, id }) => new Option(title, id));
    this.#menu.replaceChildren(...group("Your drafts", all.map(optionFor)), ...group("Examples", examples));
    this.#menu.value = shown ?? "";
    const isDraft = all.some(({ id }) => id === shown);
    const saving = byId("saving");
    const text = hasUnsaved ? UNSAVED : isDraft ? SAVED : "An edit begins a new draft";
    // A screen reader announces every change of it.
    if (saving.textContent !== text) saving.textContent = text;
    saving.classList.toggle("unsaved", hasUnsaved);
    byId<HTMLButtonElement>("delete").disabled = !isDraft;
  }
}
