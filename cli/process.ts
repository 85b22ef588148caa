import { Console } from "node:console";
import { keepSignalsFatal, signalsDelivered } from "./signals.ts";

/** Sets this process up for the command line, runs `command`, and exits with the status that it returns. */
export async function runAsProcess(command: () => Promise<number>): Promise<void> {
  // Stdout is only for results, so a model's console.log goes to stderr.
  globalThis.console = new Console(process.stderr);
  // Deep enough to reach the user's line from inside the library.
  Error.stackTraceLimit = 50;
  // A reader such as `head` may close the pipe early.
  process.stdout.on("error", (error: NodeJS.ErrnoException) => {
    if (error.code !== "EPIPE")
      console.error(`TracefuseError [write-failed]: Cannot write to stdout: ${error.message}.`);
    process.exit(error.code === "EPIPE" ? 0 : 1);
  });
  keepSignalsFatal();

  const status = await command();
  await signalsDelivered();
  // A timer that the model left running must not keep the command alive.
  process.stderr.write("", () => process.stdout.write("", (error) => error || process.exit(status)));
}
