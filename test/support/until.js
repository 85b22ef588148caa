import { vi } from "vitest";

/** Waits for `check` to stop throwing. The limit only ends a test that would otherwise hang. */
export const until = (check) => vi.waitFor(check, { timeout: 90_000, interval: 50 });
