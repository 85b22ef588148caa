const identities = new WeakMap<object, number>();
let identityCount = 0;

/** A number that no other object has. */
export function objectId(object: object): number {
  if (!identities.has(object)) identities.set(object, identityCount++);
  return identities.get(object) as number;
}
