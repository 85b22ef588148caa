// What one tab keeps across a reload. It lies in sessionStorage or, where that is full or blocked, in the tab's history.

import type { Draft } from "./drafts.ts";

export interface TabMemory {
  /** The id of the draft or the example in the editor. */
  readonly shown?: string;
  /** The drafts that the browser's lasting storage has refused. */
  readonly unsaved?: readonly Draft[];
  /** The name of the tab. It is stored only as the page goes, so that a duplicate of an open tab gets one of its own. */
  readonly tab?: string;
}

const KEY = "tracefuse.tab";

export function recallTab(): TabMemory {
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

/** Gives whether sessionStorage took it. */
export function rememberTab(memory: TabMemory): boolean {
  try {
    sessionStorage.setItem(KEY, JSON.stringify(memory));
    return true;
  } catch {
    return false;
  }
}

/** Browsers limit how often the history may change, so it is written only as the page goes. */
export function rememberTabOnLeaving(memory: TabMemory): void {
  history.replaceState(rememberTab(memory) ? null : { [KEY]: memory }, "");
}
