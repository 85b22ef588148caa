import fs from "node:fs";
import { MessageChannel, type MessagePort, receiveMessageOnPort } from "node:worker_threads";
import { type Observer, observeFiles } from "./observer.ts";

// The files that the running command has read, none of which it may replace or remove.

// These are the original functions, saved before `observer.ts` wraps them.
const { realpathSync, statSync } = fs;

const identities = new Set<string>();
const modulePorts: MessagePort[] = [];

/** A key that is the same for every path to one file, whatever links, `..` or letter case the path uses. */
function identityOf(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    // Some network file systems number every file 0.
    return ino ? `${dev}:${ino}` : realpathSync.native(path);
  } catch {
    return undefined;
  }
}

const addRead: Observer = (access, path) => {
  const identity = access === "read" && identityOf(path);
  if (identity) identities.add(identity);
};

/** Starts the list for a new command. */
export function trackReads(): void {
  identities.clear();
  observeFiles(addRead);
}

/** Node loads modules on another thread, which posts the path of each to this port. */
export function portForModules(): MessagePort {
  const { port1, port2 } = new MessageChannel();
  modulePorts.push(port1);
  return port2;
}

export function wasRead(path: string): boolean {
  for (const port of modulePorts) {
    for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) addRead("read", next.message);
  }
  return identities.has(identityOf(path) ?? "");
}
