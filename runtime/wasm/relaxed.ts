/** The first byte of a function's code in a module, and the byte after its last. */
export type CodeRange = readonly [start: number, end: number];

/**
 * A module is built with plain SIMD, which every host runs. This gives it with the multiply-adds in `ranges` as relaxed
 * SIMD, which may fuse them, if the host has that. Both forms take eight bytes, so one file serves as both.
 */
export function relaxedIfAllowed(plain: Uint8Array, ranges: readonly CodeRange[]): Uint8Array<ArrayBuffer> {
  const code = new Uint8Array(plain);
  for (const [start, end] of ranges) {
    for (let i = start; i < end; i++) {
      if (code[i] !== 253) continue;
      // f32x4.mul, local.get and f32x4.add become three nops, local.get and f32x4.relaxed_madd.
      const local = code[i + 4];
      if ([253, 230, 1, 32, local, 253, 228, 1].every((byte, j) => code[i + j] === byte))
        code.set([1, 1, 1, 32, local, 253, 133, 2], i);
    }
  }
  return (ranges.length > 0 && WebAssembly.validate(code) ? code : plain) as Uint8Array<ArrayBuffer>;
}
