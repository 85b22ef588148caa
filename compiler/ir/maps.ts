type Lookup<Key, T> = { has(key: Key): boolean; get(key: Key): T | undefined; set(key: Key, value: T): unknown };

/**
 * Returns the entry of `cache` for `key`, and computes it with `f` the first time. A result of `undefined` is cached
 * too.
 */
export function getOrCompute<Key, T>(cache: Lookup<Key, T>, key: Key, f: (key: Key) => T): T {
  const found = cache.get(key);
  if (found !== undefined || cache.has(key)) return found as T;
  const computed = f(key);
  cache.set(key, computed);
  return computed;
}

/** Caches `f` by the identity of its argument, for as long as that object lives. */
export function memoized<Key extends object, T>(f: (key: Key) => T): (key: Key) => T {
  const cache = new WeakMap<Key, T>();
  return (key) => getOrCompute(cache, key, f);
}

/** Adds `item` to the list under `key`. */
export function addTo<Key, T>(lists: Map<Key, T[]>, key: Key, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
