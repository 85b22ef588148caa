/**
 * Raises the threshold above which glibc returns freed memory to the system. That threshold is twice the largest buffer
 * freed so far. Above it, each result that is copied out pays for fresh pages, which can double the time of a softmax.
 *
 * JavaScript cannot set the threshold, but it can free a large buffer. This one is never touched, so it costs nothing.
 */
export function keepFreedPages(): void {
  new ArrayBuffer(2 ** 25 - 2 ** 16);
}
