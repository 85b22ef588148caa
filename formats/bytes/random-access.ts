/** A file that is read in parts. A `Uint8Array` is one too. */
export interface RandomAccess {
  readonly length: number;
  /** The bytes from `begin` up to `end`, or up to the end of the file. They must not be changed. */
  subarray(begin: number, end: number): Uint8Array;
}
