declare module "snappyjs" {
  export function uncompress(compressed: Uint8Array, maxLength: number): Uint8Array;
}
