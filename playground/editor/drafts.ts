// Everything that the user has typed. Each draft has a key of its own in localStorage, and is written at every
// keystroke. Only the tab that began a draft changes it: an edit in any other begins a copy, so tabs never collide.

import { readStored, removeStored, storedKeys, writeStored } from "../page.ts";
import { EXAMPLES } from "./examples.ts";
import { loadTabMemory, saveTabMemory, saveTabMemoryOnLeaving, type TabMemory } from "./tab-memory.ts";

export interface Draft {
  /** Its key in the storage. */
  readonly id: string;
  readonly source: string;
  /** When it was last changed, as from `Date.now()`. */
  readonly edited: number;
  /** The tab that may change it. */
  readonly tab: string;
}

const PREFIX = "draft.";
/** Version 0.1 kept one draft, and the text in the editor, under these keys. */
const FIRST_VERSION_KEYS = ["draft", "source"];

const randomName = (): string => crypto.getRandomValues(new Uint32Array(2)).join("-");

function storedDraft(id: string): Draft | undefined {
  const text = readStored(id);
  try {
    const { source, edited, tab } = JSON.parse(text ?? "");
    return typeof source === "string" ? { id, source, edited, tab } : undefined;
  } catch {
    return undefined;
  }
}

export class Drafts {
  readonly #tab: string;
  readonly #unsaved: Map<string, Draft>;
  #shown: string | undefined;

  constructor() {
    const { tab, unsaved = [], shown } = loadTabMemory();
    this.#tab = tab ?? randomName();
    this.#unsaved = new Map(unsaved.map((draft) => [draft.id, draft]));
    const adopted = this.#adoptFirstVersion();
    this.#shown = [shown, adopted, readStored("shown"), EXAMPLES[0].id].find((id) => this.#sourceOf(id) !== undefined);
    this.#save();

    addEventListener("beforeunload", (event) => {
      this.#save();
      saveTabMemoryOnLeaving({ ...this.#memory, tab: this.#tab });
      if (this.hasUnsaved) event.preventDefault();
    });
    addEventListener("pagehide", () => saveTabMemory({ ...this.#memory, tab: this.#tab }));
    addEventListener("pageshow", () => this.#save());
  }

  /** The drafts of every tab, the latest first. */
  get all(): Draft[] {
    const stored = storedKeys(PREFIX).flatMap((id) => (this.#unsaved.has(id) ? [] : (storedDraft(id) ?? [])));
    return [...stored, ...this.#unsaved.values()].sort((a, b) => b.edited - a.edited);
  }

  /** The id of the draft or the example in the editor. An editor that was emptied shows neither. */
  get shown(): string | undefined {
    return this.#shown;
  }

  get shownSource(): string {
    return this.#sourceOf(this.#shown) ?? "";
  }

  /** Whether closing the tab would lose a draft. */
  get hasUnsaved(): boolean {
    return this.#unsaved.size > 0;
  }

  show(id: string | undefined): void {
    this.#shown = id;
    this.#save();
    if (id) writeStored("shown", id);
  }

  /** Saves the editor's text after an edit. Text that replaced all the earlier text is a new draft. */
  edit(source: string, replacedAll: boolean): void {
    const current = replacedAll ? undefined : this.#find(this.#shown);
    if (current?.tab === this.#tab) this.show(this.#put(current.id, source));
    else this.show(source === "" ? undefined : this.#add(source));
  }

  /** Shows `source`, which came from a link, as a draft. No other draft changes. */
  adopt(source: string): void {
    this.show(this.#findOrAdd(source));
  }

  remove(id: string): void {
    this.#unsaved.delete(id);
    removeStored(id);
    this.show(this.all[0]?.id ?? EXAMPLES[0].id);
  }

  get #memory(): TabMemory {
    return { shown: this.#shown, unsaved: [...this.#unsaved.values()] };
  }

  #find(id = ""): Draft | undefined {
    return this.#unsaved.get(id) ?? storedDraft(id);
  }

  #sourceOf(id: string | undefined): string | undefined {
    return (EXAMPLES.find((example) => example.id === id) ?? this.#find(id))?.source;
  }

  #findOrAdd(source: string): string {
    return this.all.find((draft) => draft.source === source)?.id ?? this.#add(source);
  }

  /** Returns the id of a new draft of `source`, or of the example that has this text. */
  #add(source: string): string {
    return EXAMPLES.find((example) => example.source === source)?.id ?? this.#put(PREFIX + randomName(), source);
  }

  #put(id: string, source: string): string {
    this.#unsaved.set(id, { id, source, edited: Date.now(), tab: this.#tab });
    return id;
  }

  #save(): void {
    for (const { id, ...draft } of this.#unsaved.values()) {
      // A duplicate of a tab has old copies of that tab's unsaved drafts, which must not replace newer ones.
      const isOutdated = (storedDraft(id)?.edited ?? 0) > draft.edited && draft.tab !== this.#tab;
      if (isOutdated || writeStored(id, JSON.stringify(draft))) this.#unsaved.delete(id);
    }
    saveTabMemory(this.#memory);
  }

  /** Makes drafts of what version 0.1 stored, and returns the id of the text that was in its editor. */
  #adoptFirstVersion(): string | undefined {
    let id: string | undefined;
    for (const key of FIRST_VERSION_KEYS) {
      const source = readStored(key);
      if (!source) continue;
      id = this.#findOrAdd(source);
      this.#save();
      if (!this.#unsaved.has(id)) removeStored(key);
    }
    if (id) writeStored("shown", id);
    return id;
  }
}
