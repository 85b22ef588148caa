import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";

// Node takes a .js file for an ES module when the nearest package.json says so. Where there is none it looks at the
// syntax, from versions 20.19 and 22.7 on. Under a package.json that names no type it does the same, but warns.

const MANIFEST = "package.json";

export const MODULE_MANIFEST = { name: MANIFEST, text: '{ "type": "module" }\n' };

function nearestManifest(folder: string): string | undefined {
  const manifest = join(folder, MANIFEST);
  if (existsSync(manifest)) return manifest;
  return dirname(folder) === folder ? undefined : nearestManifest(dirname(folder));
}

export function loadsAsModule(folder: string): boolean {
  const manifest = nearestManifest(resolve(folder));
  // Node has no feature flag for syntax detection, but every version that can `require` an ES module has it.
  if (!manifest) return Reflect.get(process.features, "require_module") === true;
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync(manifest))).type === "module";
  } catch {
    return false;
  }
}

/** Whether a package.json in `folder` would apply to a script other than those named in `ours`. */
function holdsScripts(folder: string, ours: readonly string[]): boolean {
  return readdirSync(folder, { withFileTypes: true }).some((entry) => {
    if (!entry.isDirectory()) return /\.[jt]sx?$/.test(entry.name) && !ours.includes(entry.name);
    return !existsSync(join(folder, entry.name, MANIFEST)) && holdsScripts(join(folder, entry.name), []);
  });
}

/** Whether a package.json can be added to `folder` without changing the meaning of any file but `ours`. */
export function canAddManifest(folder: string, ours: readonly string[]): boolean {
  try {
    return !existsSync(folder) || !(existsSync(join(folder, MANIFEST)) || holdsScripts(folder, ours));
  } catch {
    // A folder that cannot be listed might hold scripts.
    return false;
  }
}
