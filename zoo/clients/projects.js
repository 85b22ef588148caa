// The two projects that run the same programs: the zoo itself, on ONNX Runtime, and a copy that has made the switch.

import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { packInto, recipe } from "../../test/support/tarballs.js";
import { run } from "../cache/files.js";

export const ZOO = fileURLToPath(new URL("..", import.meta.url));
export const BUILD = join(ZOO, "../build/clients");
export const SIGN_IMAGE = join(ZOO, "../examples/ocr/sign.png");

export const onnxRuntimeProject = { name: "onnxruntime", folder: ZOO, vitePlugins: () => [] };

/** Installs the zoo's libraries, at their locked versions, with tracefuse's tarballs and the guide's `overrides`. */
export function installSwitchedProject() {
  const folder = join(BUILD, "project");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  packInto(folder);
  const manifest = JSON.parse(readFileSync(join(ZOO, "package.json"), "utf8"));
  const switched = JSON.parse(recipe("json", "overrides"));
  const libraries = Object.entries(manifest.dependencies).filter(([name]) => !name.startsWith("onnxruntime"));
  const dependencies = { ...switched.dependencies, ...Object.fromEntries(libraries) };
  writeFileSync(join(folder, "package.json"), JSON.stringify({ ...manifest, ...switched, dependencies }));
  cpSync(join(ZOO, "package-lock.json"), join(folder, "package-lock.json"));
  run(
    "npm",
    ["install", "--loglevel=error", "--ignore-scripts", "--prefer-offline", "--no-audit", "--no-fund"],
    folder,
  );
  for (const name of ["onnxruntime-node", "onnxruntime-web"]) {
    if (existsSync(join(folder, "node_modules", name, "dist"))) throw new Error(`npm did not replace ${name}.`);
  }
  for (const part of ["hosts", "tasks"]) {
    cpSync(join(ZOO, "clients", part), join(folder, "clients", part), { recursive: true });
  }

  async function vitePlugins() {
    const { tracefuse } = await import(pathToFileURL(join(folder, "node_modules/tracefuse/dist/vite/index.js")));
    return [tracefuse({ ort: true })];
  }
  return { name: "tracefuse", folder, vitePlugins };
}
