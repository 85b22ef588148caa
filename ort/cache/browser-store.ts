import { type OpenFile, openBlob } from "../open-file.ts";
import { groupName, MOST_BYTES, modelOfGroup, type Store, type Usage } from "./store.ts";

// Each model has a cache of its own in Cache Storage, so that evicting it is one call.

// A key must be an http(s) address, even in an extension. Nothing is ever fetched from it.
const keyOf = (name: string): string => `https://tracefuse.invalid/${name}`;
const LAST_USED = keyOf("last-used");

function streamOf(pieces: AsyncIterable<Uint8Array>): ReadableStream<Uint8Array> {
  const iterator = pieces[Symbol.asyncIterator]();
  return new ReadableStream({
    async pull(controller) {
      const { done, value } = await iterator.next();
      if (done) controller.close();
      else controller.enqueue(value);
    },
    cancel: async () => void (await iterator.return?.()),
  });
}

export class BrowserStore implements Store {
  async open(model: string, name: string): Promise<OpenFile | undefined> {
    const response = await caches.match(keyOf(name), { cacheName: groupName(model) });
    return response && openBlob(await response.blob());
  }

  async write(model: string, name: string, pieces: AsyncIterable<Uint8Array>): Promise<void> {
    const cache = await caches.open(groupName(model));
    await cache.put(keyOf(name), new Response(streamOf(pieces)));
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
    return Math.min(MOST_BYTES, (estimate?.quota ?? Infinity) / 2);
  }
}
