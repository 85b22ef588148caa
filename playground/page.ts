// What the pages share.

export const byId = <T extends HTMLElement = HTMLElement>(id: string): T => document.getElementById(id) as T;

// localStorage, under the prefix `tracefuse.`. A browser may block it or have no room left, and none of these throws then.

export function readStored(key: string): string | undefined {
  try {
    return localStorage.getItem(`tracefuse.${key}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** The keys that begin with `prefix`. */
export function storedKeys(prefix: string): string[] {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`tracefuse.${prefix}`));
    return keys.map((key) => key.slice("tracefuse.".length));
  } catch {
    return [];
  }
}

/** Returns whether the value was stored. */
export function writeStored(key: string, value: string): boolean {
  try {
    localStorage.setItem(`tracefuse.${key}`, value);
    return true;
  } catch {
    return false;
  }
}

export function removeStored(key: string): void {
  try {
    localStorage.removeItem(`tracefuse.${key}`);
  } catch {}
}

/** The page follows the system's theme, unless the reader has switched to the other one. */
export function enableThemeSwitch(): void {
  const { dataset } = document.documentElement;
  dataset.theme = readStored("theme") ?? "";
  byId("theme").addEventListener("click", () => {
    const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    dataset.theme = dataset.theme === other ? "" : other;
    writeStored("theme", dataset.theme);
  });
}

export function formatDuration(milliseconds: number): string {
  const format = (value: number, unit: string): string => `${value.toFixed(value < 10 ? 1 : 0)} ${unit}`;
  if (milliseconds < 1) return format(milliseconds * 1000, "µs");
  return milliseconds < 1000 ? format(milliseconds, "ms") : format(milliseconds / 1000, "s");
}
