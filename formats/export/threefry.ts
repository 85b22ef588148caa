/** A writer's ops on 32-bit words. A number is a constant. */
interface WordOps<Word> {
  add(x: Word, y: Word | number): Word;
  xor(x: Word, y: Word | number): Word;
  rotateLeft(x: Word, bits: number): Word;
}

const ROTATIONS = [
  [13, 15, 26, 6],
  [17, 29, 16, 24],
];
const GROUPS = 5;
const KEY_PARITY = 0x1bd11bda;

/** Expands the primitive `threefry` into integer ops: 20 rounds of Threefry-2x32 on the block `(0, counter)`. */
export function threefryRounds<Word>(
  [first, second, counter]: readonly Word[],
  word: string,
  ops: WordOps<Word>,
): Word {
  const { add, xor, rotateLeft } = ops;
  const key = [first, second, xor(xor(first, second), KEY_PARITY)];
  let x = first;
  let y = add(counter, second);
  for (let group = 1; group <= GROUPS; group++) {
    for (const bits of ROTATIONS[(group - 1) % 2]) {
      x = add(x, y);
      y = xor(x, rotateLeft(y, bits));
    }
    x = add(x, key[group % 3]);
    y = add(y, add(key[(group + 1) % 3], group));
  }
  if (word === "first") return x;
  return word === "second" ? y : xor(x, y);
}
