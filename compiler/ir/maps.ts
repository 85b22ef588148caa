/** `f`, worked out once for each object and kept for as long as that lives. */
export function memoized<Key extends object, T>(f: (key: Key) => T): (key: Key) => T {
  const known = new WeakMap<Key, T>();
  return (key) => {
    if (!known.has(key)) known.set(key, f(key));
    return known.get(key) as T;
  };
}

/** Adds `item` to the list under `key`. */
export function addTo<Key, T>(lists: Map<Key, T[]>, key: Key, item: T): void {
  const list = lists.get(key);
  if (list) list.push(item);
  else lists.set(key, [item]);
}
