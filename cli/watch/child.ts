import { json } from "node:stream/consumers";
import { CommanderError } from "commander";
import { TracefuseError } from "../../runtime/errors.ts";
import { runAsProcess } from "../process.ts";
import { runCommand } from "../program.ts";
import { EXIT_STATUS, report } from "../report.ts";
import { send } from "./messages.ts";
import { recordFiles } from "./recorder.ts";

// The process of one build. It loads the compiler, and then takes its command line from stdin.

async function build(args: string[]): Promise<number> {
  try {
    await runCommand(args, { isBuild: true });
    send({ kind: "done" });
    return EXIT_STATUS.done;
  } catch (thrown) {
    const isUsage = thrown instanceof CommanderError;
    const error = isUsage ? new TracefuseError("usage", thrown.message.replace(/^error: /, "")) : thrown;
    if (!(error instanceof TracefuseError)) return report(error);
    send({ kind: "failed", code: error.code, reason: error.reason, position: error.position });
    return EXIT_STATUS.failed;
  }
}

await runAsProcess(async () => {
  let hasArguments = false;
  // If the parent exits without starting a build, stdin ends empty.
  const received = json(process.stdin)
    .catch(() => process.exit())
    .finally(() => {
      hasArguments = true;
    });
  await import("../commands/compile.ts");
  // A process that was started early has time to load ts-morph too, in case the model is a module.
  if (!hasArguments) await import("../model/module/trace.ts");
  const args = (await received) as string[];
  recordFiles();
  return build(args);
});
