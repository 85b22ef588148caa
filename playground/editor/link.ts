// A share link holds a source in its fragment, deflated and in base64url. A browser sends no fragment to the server.

import { deflateSync, inflateSync, strFromU8, strToU8 } from "fflate";

const PREFIX = "#source=";
// A short link can inflate to a huge text, so both lengths have a limit.
const MAX_FRAGMENT_LENGTH = 32_000;
const MAX_SOURCE_BYTES = 200_000;

/** The fragment of a link to `source`, or undefined if it is too long for one. */
export function fragmentOf(source: string): string | undefined {
  const bytes = strToU8(source);
  const base64 = btoa(strFromU8(deflateSync(bytes), true));
  const fragment = PREFIX + base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  return fragment.length <= MAX_FRAGMENT_LENGTH && bytes.length <= MAX_SOURCE_BYTES ? fragment : undefined;
}

export const isShareFragment = (fragment: string): boolean => fragment.startsWith(PREFIX);

/** The source in the fragment of a share link, or undefined if the link is damaged. */
export function sourceIn(fragment: string): string | undefined {
  if (fragment.length > MAX_FRAGMENT_LENGTH) return undefined;
  try {
    const base64 = fragment.slice(PREFIX.length).replaceAll("-", "+").replaceAll("_", "/");
    const bytes = inflateSync(strToU8(atob(base64), true));
    if (bytes.length === 0 || bytes.length > MAX_SOURCE_BYTES) return undefined;
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
