import type { CodeRange } from "../../../runtime/wasm/relaxed.ts";

const HEADER_BYTES = 8;
const CODE_SECTION = 10;

/** Where the code of each function lies in the binary `module`. */
export function codeRanges(module: Uint8Array): CodeRange[] {
  let next = HEADER_BYTES;
  const number = (): number => {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      value |= (module[next] & 0x7f) << shift;
      if (module[next++] < 0x80) return value;
    }
  };
  const skipSized = (): CodeRange => {
    const size = number();
    next += size;
    return [next - size, next];
  };
  while (module[next++] !== CODE_SECTION) skipSized();
  number();
  return Array.from({ length: number() }, skipSized);
}
