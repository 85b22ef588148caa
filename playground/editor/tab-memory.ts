// What one tab keeps across a reload. It is in sessionStorage or, if that is full or blocked, in `history.state`.

import type { Draft } from "./drafts.ts";

export interface TabMemory {
  /** The id of the draft or the example in the editor. */
  readonly shown?: string;
  /** The drafts that localStorage has refused. */
  readonly unsaved?: readonly Draft[];
  /** The name of the tab. It is stored only when the page unloads, so that a duplicate of an open tab gets a new one. */
  readonly tab?: string;
}

const KEY = "tracefuse.tab";

export function loadTabMemory(): TabMemory {
  const inHistory = history.state?.[KEY];
  if (inHistory) {
    history.replaceState(null, "");
    return inHistory;
  }
  try {
    return JSON.parse(sessionStorage.getItem(KEY) ?? "{}");
  } catch {
    return {};
  }
}

/** Returns whether sessionStorage accepted it. */
export function saveTabMemory(memory: TabMemory): boolean {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(memory));
    return true;
  } catch {
    return false;
  }
}

/** Browsers limit how often the history may change, so it is written only when the page unloads. */
export function saveTabMemoryOnLeaving(memory: TabMemory): void {
  history.replaceState(saveTabMemory(memory) ? null : { [KEY]: memory }, "");
}
