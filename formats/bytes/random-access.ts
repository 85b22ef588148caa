/** A file of which a reader takes only the parts that it needs. */
export interface RandomAccess {
  readonly length: number;
  /** The bytes from `begin` up to `end`, or up to the end of the file. They must not be changed. */
  subarray(begin: number, end: number): Uint8Array;
}
