import { relative } from "node:path";
import { type CompileFlags, checkCompileFlags } from "../flags/compile.ts";
import { note, report } from "../report.ts";
import { onStopping } from "../signals.ts";
import { type Build, Builder } from "../watch/builder.ts";
import { InputWatcher } from "../watch/watcher.ts";

const cannotWatch = ({ message }: Error): void => note(`note: some changes may be missed: ${message}`);

/** Runs the command line `args`, and again whenever what it read has changed, until a signal ends the process. */
export async function watch(model: string, flags: CompileFlags, args: readonly string[]): Promise<void> {
  checkCompileFlags(flags);
  const builder = new Builder(process.cwd(), note);
  let wanted: Build | undefined;
  onStopping(async () => {
    const build = wanted;
    wanted = undefined;
    await Promise.all([builder.close(), build?.stop()]);
  });

  for (;;) {
    const build = builder.start(model, args);
    wanted = build;
    build.ended.then((failure) => {
      if (wanted !== build) return;
      if (failure) report(failure);
      note(failure ? "nothing was written; watching for changes" : "watching for changes");
      builder.prepare();
    });
    const [first, ...others] = await new Promise<string[]>(
      (changed) => new InputWatcher(build.inputs, changed, cannotWatch),
    );
    if (wanted !== build) return;
    wanted = undefined;
    await build.stop();
    note(`${relative("", first) || "."}${others.length > 0 ? ` and ${others.length} more` : ""} changed`);
  }
}
