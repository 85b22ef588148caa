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

const withoutQuery = (id: string): string => id.replace(/\?.*/, "");

/** Returns the entries of the option `models` that name `file`. */
function optionsFor(file: string, byPath: Record<string, ModelOptions>, root: string): ModelOptions[] {
  return Object.entries(byPath).flatMap(([path, own]) => {
    const named = resolve(root, path);
    if (!existsSync(named)) {
      throw new TracefuseError("invalid-option", `The option models names ${named}, which does not exist.`);
    }
    return realpathSync(named) === realpathSync(file) ? [own] : [];
  });
}

function typesFileFor({ root, logger }: ResolvedConfig, dts: PluginOptions["dts"]): TypesFile | undefined {
  if (dts === false) return undefined;
  const path = dts ?? `${existsSync(resolve(root, "src")) ? "src/" : ""}tracefuse-env.d.ts`;
  return new TypesFile(resolve(root, path), (message) => logger.warnOnce(`[tracefuse] ${message}`));
}

function declareTypes({ file, imports }: Model, { types }: CompiledFiles, typesFile: TypesFile | undefined): void {
  for (const { specifier, importer } of imports.values()) typesFile?.declare(specifier, file, importer, types);
}

/** Notes that `importer` imports `model`. The module may be loaded already, for another importer. */
async function addImport(
  model: Model,
  specifier: string,
  importer: string,
  typesFile: TypesFile | undefined,
): Promise<void> {
  const key = `${importer}\0${specifier}`;
  if (model.imports.has(key)) return;
  model.imports.set(key, { specifier, importer });
  const artefact = model.compilation?.succeeded && (await model.compilation.result);
  if (artefact) declareTypes(model, artefact as CompiledFiles, typesFile);
}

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

  const importing: Plugin = {
    name: "tracefuse",
    enforce: "pre",

    async resolveId(specifier, importer) {
      if (specifier.startsWith(ID_PREFIX)) return specifier;
      const [, path, query = ""] = MODEL_IMPORT.exec(specifier) ?? [];
      // Compiling runs the file, so an HTTP request to the dev server must not trigger it. Such a request has the page as its importer.
      if (!path || !importer || importer.endsWith(".html")) return undefined;
      const found = await this.resolve(path, importer);
      if (!found || found.external || !existsSync(withoutQuery(found.id))) return undefined;
      const file = withoutQuery(found.id);
      try {
        // Outside a browser there is nothing to fetch an asset from.
        const inline = this.environment.config.consumer === "server" || isTest() || undefined;
        const own = optionsFor(file, byPath, config.root);
        const model = models.register(file, flagsOf(mergeOptions(common, ...own, optionsInQuery(query), { inline })));
        await addImport(model, specifier, withoutQuery(importer), typesFile);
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
      declareTypes(model, artefact, typesFile);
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
      typesFile = typesFileFor(config, dts);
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
