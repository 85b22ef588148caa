// The entry of `tracefuse/vite`. The compiler runs in processes of its own, so none of it is loaded here.

import { existsSync, realpathSync } from "node:fs";
import { resolve } from "node:path";
import type { Plugin, ResolvedConfig } from "vite";
import { TracefuseError } from "../runtime/errors.ts";
import type { CompiledFiles } from "./compilation.ts";
import { viteError } from "./failure.ts";
import { ID_PREFIX, type Model, Models } from "./models.ts";
import { moduleOf } from "./module.ts";
import {
  checkOptions,
  flagsOf,
  type ModelOptions,
  mergeOptions,
  optionsInQuery,
  type PluginOptions,
} from "./options.ts";
import { ortConfig } from "./ort.ts";
import { TypesFile } from "./types-file.ts";

export type { ModelOptions, PluginOptions };

/** `x.onnx?url` and similar imports are left to Vite. */
const MODEL_IMPORT = /^([^?]+)(?:\?((?:.*&)?tracefuse(?:[=&].*)?)|(?<=\.onnx))$/s;

/** The Vite plugin that makes `./model.ts?tracefuse` and `./model.onnx` import the compiled model. */
export function tracefuse(options: PluginOptions = {}): Plugin {
  const { models: byPath = {}, dts, ort = false, ...common } = options;
  if (typeof ort !== "boolean") throw new TracefuseError("invalid-option", "The option ort must be true or false.");
  for (const each of [common, ...Object.values(byPath)]) checkOptions(each);
  let config: ResolvedConfig;
  let models: Models;
  // A restart may keep the plugin, and closes the old server after it has set up the new one.
  const modelsOf = new WeakMap<ResolvedConfig, Models>();
  let typesFile: TypesFile | undefined;
  const isTest = (): boolean => config.plugins.some(({ name }) => name.startsWith("vitest"));

  function optionsFor(file: string): ModelOptions[] {
    return Object.entries(byPath).flatMap(([path, own]) => {
      const named = resolve(config.root, path);
      if (!existsSync(named))
        throw new TracefuseError("invalid-option", `The option models names ${named}, which does not exist.`);
      return realpathSync(named) === realpathSync(file) ? [own] : [];
    });
  }

  function declare({ file, imports }: Model, { types }: CompiledFiles): void {
    for (const { specifier, importer } of imports.values()) typesFile?.declare(specifier, file, importer, types);
  }

  const importing: Plugin = {
    name: "tracefuse",
    enforce: "pre",

    async resolveId(specifier, importer) {
      if (specifier.startsWith(ID_PREFIX)) return specifier;
      const [, path, query = ""] = MODEL_IMPORT.exec(specifier) ?? [];
      // Compiling runs the file, so an HTTP request to the dev server must not trigger it. Such a request has the page as its importer.
      if (!path || !importer || importer.endsWith(".html")) return undefined;
      const found = await this.resolve(path, importer);
      if (!found || found.external || !existsSync(found.id.replace(/\?.*/, ""))) return undefined;
      const file = found.id.replace(/\?.*/, "");
      try {
        // Outside a browser there is nothing to fetch an asset from.
        const inline = this.environment.config.consumer === "server" || isTest() || undefined;
        const model = models.register(
          file,
          flagsOf(mergeOptions(common, ...optionsFor(file), optionsInQuery(query), { inline })),
        );
        const source = importer.replace(/\?.*/, "");
        const key = `${source}\0${specifier}`;
        if (!model.imports.has(key)) {
          model.imports.set(key, { specifier, importer: source });
          // The module may be loaded already, for another importer.
          const artefact = model.compilation?.succeeded && (await model.compilation.result);
          if (artefact) declare(model, artefact as CompiledFiles);
        }
        return model.id;
      } catch (error) {
        throw error instanceof TracefuseError ? viteError(error, importer) : error;
      }
    },

    async load(id) {
      const model = models.find(id);
      if (!model) return undefined;
      const { dependencies, result } = await models.compile(model);
      if (!models.server) for (const file of dependencies.foundFiles) this.addWatchFile(file);
      const artefact = await result;
      if (artefact instanceof TracefuseError) throw viteError(artefact, model.file);
      declare(model, artefact);
      return { code: moduleOf(artefact), map: { mappings: "" }, moduleType: "js" };
    },
  };

  return {
    ...importing,
    // A build bundles each worker with plugins of its own.
    config: () => ({ ...(ort && ortConfig()), worker: { plugins: () => [{ ...importing }] } }),

    configResolved(resolved) {
      config = resolved;
      models = new Models(config);
      modelsOf.set(config, models);
      const path = dts ?? `${existsSync(resolve(config.root, "src")) ? "src/" : ""}tracefuse-env.d.ts`;
      const warn = (message: string): void => config.logger.warnOnce(`[tracefuse] ${message}`);
      typesFile = path === false ? undefined : new TypesFile(resolve(config.root, path), warn);
    },

    configureServer(server) {
      // Vitest learns what to run again from Vite's own watcher.
      if (server.config.server.watch !== null && !isTest()) models.server = server;
    },

    async closeBundle() {
      const ending = this.environment?.getTopLevelConfig();
      if (ending?.command === "serve") await modelsOf.get(ending)?.close();
    },
  };
}

export default tracefuse;
