import { readdirSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { gunzipSync } from "node:zlib";

/** The path of a file or folder under test/. */
export const fixturePath = (name) => fileURLToPath(new URL(`../../test/${name}`, import.meta.url));

export const fixturesIn = (folder) => readdirSync(fixturePath(folder)).sort();

export function fixture(name) {
  const bytes = readFileSync(fixturePath(name));
  return name.endsWith(".gz") ? gunzipSync(bytes) : bytes;
}
