import { writeSync } from "node:fs";
import type { TracefuseError } from "../../runtime/errors.ts";

// What the process of a build tells its parent, as lines of JSON. They are written at once, from any thread, so that
// they arrive even if the model then hangs or crashes.

export const MESSAGE_DESCRIPTOR = 3;

export type Message =
  | { readonly kind: "read" | "listed"; readonly path: string; readonly stamp: string }
  | { readonly kind: "wrote"; readonly path: string }
  | ({ readonly kind: "failed" } & Pick<TracefuseError, "code" | "reason" | "position">)
  | { readonly kind: "done" };

export function send(message: Message): void {
  const bytes = Buffer.from(`${JSON.stringify(message)}\n`);
  for (let at = 0; at < bytes.length; ) at += writeSync(MESSAGE_DESCRIPTOR, bytes, at);
}
