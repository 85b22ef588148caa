import { json } from "node:stream/consumers";
import { CommanderError } from "commander";
import { TracefuseError } from "../../runtime/errors.ts";
import { runAsProcess } from "../process.ts";
import { defineCommands } from "../program.ts";
import { EXIT_STATUS, report } from "../report.ts";
import { send } from "./messages.ts";
import { recordFiles } from "./recorder.ts";

// The process of one build. It loads the compiler, and then takes its command line from stdin.

async function build(args: string[]): Promise<number> {
  try {
    const { program, chosen } = defineCommands({ isBuild: true });
    program.parse(args, { from: "user" });
    await chosen()?.();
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
  let isAwaited = false;
  // Stdin ends with nothing in it when the parent is gone.
  const order = json(process.stdin)
    .catch(() => process.exit())
    .finally(() => {
      isAwaited = true;
    });
  await import("../commands/compile.ts");
  if (!isAwaited) await import("../model/module/trace.ts");
  const args = (await order) as string[];
  recordFiles();
  return build(args);
});
