// What the pages share.

export const byId = <T extends HTMLElement = HTMLElement>(id: string): T => document.getElementById(id) as T;

// A browser may refuse storage, or have none left. None of these then throws.

export function recall(key: string): string | undefined {
  try {
    return localStorage.getItem(`tracefuse.${key}`) ?? undefined;
  } catch {
    return undefined;
  }
}

/** The keys that begin with `prefix`. */
export function recallKeys(prefix: string): string[] {
  try {
    const keys = Object.keys(localStorage).filter((key) => key.startsWith(`tracefuse.${prefix}`));
    return keys.map((key) => key.slice("tracefuse.".length));
  } catch {
    return [];
  }
}

/** Gives whether the browser took it. */
export function remember(key: string, value: string): boolean {
  try {
    localStorage.setItem(`tracefuse.${key}`, value);
    return true;
  } catch {
    return false;
  }
}

export function forget(key: string): void {
  try {
    localStorage.removeItem(`tracefuse.${key}`);
  } catch {}
}

/** The page follows the system's theme, unless the reader has switched to the other one. */
export function enableThemeSwitch(): void {
  const { dataset } = document.documentElement;
  dataset.theme = recall("theme") ?? "";
  byId("theme").addEventListener("click", () => {
    const other = matchMedia("(prefers-color-scheme: dark)").matches ? "light" : "dark";
    dataset.theme = dataset.theme === other ? "" : other;
    remember("theme", dataset.theme);
  });
}

export function formatDuration(milliseconds: number): string {
  const [value, unit] =
    milliseconds < 1
      ? [milliseconds * 1000, "µs"]
      : milliseconds < 1000
        ? [milliseconds, "ms"]
        : [milliseconds / 1000, "s"];
  return `${value.toFixed(value < 10 ? 1 : 0)} ${unit}`;
}
