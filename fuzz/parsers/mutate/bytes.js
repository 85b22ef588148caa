/** Numbers at which sizes, offsets and counts go wrong. */
export const EDGES = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 62, 63, 64]
  .flatMap((bits) => [2n ** BigInt(bits) - 1n, 2n ** BigInt(bits), -(2n ** BigInt(bits))])
  .concat(2n ** 53n + 1n, 10n ** 6n, 10n ** 12n);

const spliced = (bytes, at, length, ...added) =>
  Buffer.concat([bytes.subarray(0, at), ...added, bytes.subarray(at + length)]);
const runLength = (choices) => 1 + choices.below(choices.pick([2, 8, 64]));

/** Changes a little-endian number: to an edge, or by a little. */
function changeNumber(bytes, at, choices) {
  const width = choices.pick([1, 2, 4, 8]);
  const field = Buffer.alloc(8);
  field.set(bytes.subarray(at, at + width));
  const value = choices.chance(0.5) ? choices.pick(EDGES) : field.readBigUInt64LE() + BigInt(choices.below(17) - 8);
  field.writeBigUInt64LE(BigInt.asUintN(64, value));
  return spliced(bytes, at, width, field.subarray(0, width));
}

const CHANGES = [
  changeNumber,
  changeNumber,
  (bytes, at, choices) => spliced(bytes, at, 1, Buffer.of(bytes[at] ^ (1 << choices.below(8)))),
  (bytes, at, choices) => spliced(bytes, at, choices.below(2), Buffer.of(choices.below(256))),
  (bytes, at, choices) => spliced(bytes, at, runLength(choices)),
  (bytes, at, choices) => spliced(bytes, choices.below(bytes.length), 0, bytes.subarray(at, at + runLength(choices))),
  (bytes, at) => bytes.subarray(0, at),
];

/** `bytes` with a few changes. Headers and footers get more than their share. */
export function mutateBytes(bytes, choices) {
  return choices.repeat(Buffer.from(bytes), (current) => {
    const near = choices.below(Math.min(current.length, 128));
    const at = choices.pick([near, Math.max(current.length - 1 - near, 0), choices.below(current.length)]);
    return choices.pick(CHANGES)(current, at, choices);
  });
}

/** `input` with the bytes of one of its files changed. */
export function mutateFile(input, choices) {
  const file = choices.pick(Object.keys(input));
  return { ...input, [file]: mutateBytes(input[file], choices) };
}
