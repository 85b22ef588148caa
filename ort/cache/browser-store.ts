import { type OpenFile, openBlob } from "../open-file.ts";
import { discard } from "../pieces.ts";
import { type CacheStore, groupName, MAX_BYTES, modelOfGroup, type NewFile, type Usage } from "./store.ts";

// Each model has a cache of its own in Cache Storage, so that evicting it is one call.

// A key must be an http(s) address, even in an extension. Nothing is ever fetched from it.
const keyOf = (name: string): string => `https://tracefuse.invalid/${name}`;
const LAST_USED = keyOf("last-used");

export class BrowserStore implements CacheStore {
  async open(model: string, name: string): Promise<OpenFile | undefined> {
    const response = await caches.match(keyOf(name), { cacheName: groupName(model) });
    return response && openBlob(await response.blob());
  }

  async create(model: string, name: string): Promise<NewFile> {
    const cache = await caches.open(groupName(model));
    const { readable, writable } = new TransformStream<Uint8Array, Uint8Array>();
    const writer = writable.getWriter();
    const stored = cache.put(keyOf(name), new Response(readable));
    // A browser that runs out of space may simply stop reading the stream, so race each write against `put` failing.
    const orFailure = async (step: Promise<void>): Promise<void> => void (await Promise.race([step, stored]));
    stored.catch(() => {});
    let previous = new Uint8Array();
    return {
      async write(piece) {
        const copy = new Uint8Array(piece);
        await orFailure(writer.write(copy));
        // The stream has no queue. So the browser has now asked for this piece, and has finished with the previous one.
        discard(previous);
        previous = copy;
      },
      commit: () => orFailure(writer.close()).then(() => stored),
      abort: () => orFailure(writer.abort()),
    };
  }

  async touch(model: string): Promise<void> {
    const cache = await caches.open(groupName(model));
    await cache.put(LAST_USED, new Response(String(Date.now())));
  }

  async remove(model: string): Promise<void> {
    await caches.delete(groupName(model));
  }

  async usage(): Promise<Usage[]> {
    const models = (await caches.keys()).flatMap((name) => modelOfGroup(name) ?? []);
    return Promise.all(
      models.map(async (model) => {
        const cache = await caches.open(groupName(model));
        const blobs = await Promise.all((await cache.matchAll()).map((response) => response.blob()));
        const lastUsed = Number(await (await cache.match(LAST_USED))?.text()) || 0;
        return { model, bytes: blobs.reduce((sum, { size }) => sum + size, 0), lastUsed };
      }),
    );
  }

  /** The page needs room too: transformers.js keeps the models that it downloads under the same quota. */
  async limit(): Promise<number> {
    const estimate = await navigator.storage?.estimate?.();
    return Math.min(MAX_BYTES, (estimate?.quota ?? Infinity) / 2);
  }
}
