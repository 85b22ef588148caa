import { relative } from "node:path";
import { type CompileFlags, checkCompileFlags } from "../flags/compile.ts";
import { note, report } from "../report.ts";
import { onStopping } from "../signals.ts";
import { type Build, Rebuilder } from "../watch/builder.ts";
import { DependencyWatcher } from "../watch/watcher.ts";

const cannotWatch = ({ message }: Error): void => note(`note: some changes may be missed: ${message}`);

/** Runs the command line `args`, and again whenever a file that it read changes. Only a signal ends it. */
export async function watch(model: string, flags: CompileFlags, args: readonly string[]): Promise<void> {
  checkCompileFlags(flags);
  const builder = new Rebuilder(process.cwd(), note);
  let current: Build | undefined;
  onStopping(async () => {
    const build = current;
    current = undefined;
    await Promise.all([builder.close(), build?.stop()]);
  });

  for (;;) {
    const build = builder.start(model, args);
    current = build;
    build.ended.then((failure) => {
      if (current !== build) return;
      if (failure) report(failure);
      note(failure ? "nothing was written; watching for changes" : "watching for changes");
      builder.prepare();
    });
    const [first, ...others] = await new Promise<string[]>(
      (changed) => new DependencyWatcher(build.dependencies, changed, cannotWatch),
    );
    if (current !== build) return;
    current = undefined;
    await build.stop();
    note(`${relative("", first) || "."}${others.length > 0 ? ` and ${others.length} more` : ""} changed`);
  }
}
