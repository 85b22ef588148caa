/**
 * glibc hands freed memory back to the system above twice the largest buffer that it has yet freed, and each result that
 * is copied out then pays for fresh pages: up to twice the time of a softmax. JavaScript cannot set that threshold. This
 * buffer is never touched, so it costs nothing, and collecting it raises the threshold as far as it goes.
 */
export function keepFreedPages(): void {
  new ArrayBuffer(2 ** 25 - 2 ** 16);
}
