import { register } from "node:module";

// A model from another framework is read with the library, which imports Binaryen so that it can compile at any moment.
// A listing seldom compiles anything, so here that import is given a stand-in.

/** The stand-in stays for the life of the process, so only the command's own process allows it. */
export const deferral = { isAllowed: false };

/** Does `job`, which must import the library itself. If it needs Binaryen after all, it is done again with that. */
export async function withoutWaitingForBinaryen<T>(job: () => Promise<T>): Promise<T> {
  if (!deferral.isAllowed) return job();
  register("./stand-in.js", import.meta.url);
  const standIn = await import("./stand-in.ts");
  const attempt = job();
  await Promise.allSettled([attempt]);
  if (!standIn.wasUsed) return attempt;
  await standIn.giveWay();
  return job();
}
