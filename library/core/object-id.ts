const identities = new WeakMap<object, number>();
let identityCount = 0;

/** Returns a number that identifies `object`, for use in cache keys. */
export function objectId(object: object): number {
  if (!identities.has(object)) identities.set(object, identityCount++);
  return identities.get(object) as number;
}
