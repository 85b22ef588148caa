import { join, parse, relative } from "node:path";
import type { ResolvedConfig, ViteDevServer } from "vite";
import { Rebuilder } from "../cli/watch/builder.ts";
import { DependencyWatcher } from "../cli/watch/watcher.ts";
import { Compilation, digest } from "./compilation.ts";

export const ID_PREFIX = "\0tracefuse:";

/** A file with one set of flags. */
export interface Model {
  /** The id of its module. */
  readonly id: string;
  readonly file: string;
  readonly flags: readonly string[];
  /** The files that import it, and their specifiers. */
  readonly imports: Map<string, { readonly specifier: string; readonly importer: string }>;
  compilation?: Compilation;
  watcher?: DependencyWatcher;
}

/** The models that a project imports, each compiled when it is asked for, and again once its inputs have changed. */
export class Models {
  readonly #config: ResolvedConfig;
  readonly #builder: Rebuilder;
  readonly #models = new Map<string, Model>();
  /** The development server to tell of changes. */
  server: ViteDevServer | undefined;

  constructor(config: ResolvedConfig) {
    this.#config = config;
    this.#builder = new Rebuilder(config.root, (line) => {
      if (!line.startsWith("wrote ")) config.logger.info(`[tracefuse] ${line}`);
    });
  }

  register(file: string, flags: readonly string[]): Model {
    const name = parse(file).name.replace(/[^\w-]/g, "_");
    const id = `${ID_PREFIX}${name}-${digest([relative(this.#config.root, file), ...flags])}`;
    const model = this.#models.get(id) ?? { id, file, flags, imports: new Map() };
    this.#models.set(id, model);
    return model;
  }

  find(id: string): Model | undefined {
    return this.#models.get(id);
  }

  /** The compilation of `model` as its files are now, once it has ended. */
  async compile(model: Model): Promise<Compilation> {
    if (!model.compilation || model.compilation.dependencies.changes().size > 0) this.#start(model);
    const compilation = model.compilation as Compilation;
    await compilation.result;
    if (model.compilation !== compilation && this.#models.has(model.id)) return this.compile(model);
    if (model.watcher) this.#builder.prepare();
    return compilation;
  }

  async close(): Promise<void> {
    const models = [...this.#models.values()];
    this.#models.clear();
    for (const { watcher } of models) watcher?.close();
    await Promise.all([this.#builder.close(), ...models.map(({ compilation }) => compilation?.stop())]);
  }

  #start(model: Model): void {
    model.watcher?.close();
    model.compilation?.stop();
    const { cacheDir, logger, command } = this.#config;
    const cacheFolder = join(cacheDir, "tracefuse", command, model.id.slice(ID_PREFIX.length));
    const compilation = new Compilation(this.#builder, model.file, model.flags, cacheFolder);
    model.compilation = compilation;
    if (!this.server) return;
    model.watcher = new DependencyWatcher(
      compilation.dependencies,
      () => this.#reload(model, compilation.succeeded),
      ({ message }) => logger.warn(`[tracefuse] Some changes may be missed: ${message}`),
    );
  }

  #reload(model: Model, wasServed: boolean): void {
    this.#start(model);
    for (const environment of Object.values(this.server?.environments ?? {})) {
      const module = environment.moduleGraph.getModuleById(model.id);
      if (!module) continue;
      environment.moduleGraph.invalidateModule(module);
      // A page that could not import the module has nothing to update in place.
      if (wasServed) environment.reloadModule(module);
      else environment.hot.send({ type: "full-reload" });
    }
  }
}
