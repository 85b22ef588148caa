import { existsSync, readFileSync } from "node:fs";

/** The most memory that this process has had resident. On Linux `maxRSS` is no use: it includes the parent's size. */
export function peakBytes() {
  const status = existsSync("/proc/self/status") ? readFileSync("/proc/self/status", "utf8") : "";
  return 1024 * (status.match(/VmHWM:\s*(\d+)/)?.[1] ?? process.resourceUsage().maxRSS);
}
