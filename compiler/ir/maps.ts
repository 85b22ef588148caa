type Lookup<Key, T> = { has(key: Key): boolean; get(key: Key): T | undefined; set(key: Key, value: T): unknown };

/** What `known` has under `key`, which `f` works out the first time. It may be `undefined`. */
export function obtain<Key, T>(known: Lookup<Key, T>, key: Key, f: (key: Key) => T): T {
  const found = known.get(key);
  if (found !== undefined || known.has(key)) return found as T;
  const made = f(key);
  known.set(key, made);
  return made;
}

/** `f`, worked out once for each object and kept for as long as that lives. */
export function memoized<Key extends object, T>(f: (key: Key) => T): (key: Key) => T {
  const known = new WeakMap<Key, T>();
  return (key) => obtain(known, key, f);
}

/** Adds `item` to the list under `key`. */
export function addTo<Key, T>(lists: Map<Key, T[]>, key: Key, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
