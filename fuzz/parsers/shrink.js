/** How many smaller inputs are tried. One that ends the child costs a start, and often the whole time limit. */
const ATTEMPTS = { usual: 400, fatal: 3 };

/** `pieces` without a run of them: halves first, and single ones last. */
export function* withoutRuns(pieces) {
  for (let length = Math.ceil(pieces.length / 2); length >= 1; length = length === 1 ? 0 : Math.ceil(length / 2)) {
    for (let at = 0; at < pieces.length; at += length) yield pieces.toSpliced(at, length);
  }
}

function* cuts(input) {
  for (const [file, bytes] of Object.entries(input)) {
    const text = Buffer.from(bytes).toString("latin1");
    for (const pieces of [text.split(/(?<=\n)/), [...text]]) {
      for (const rest of withoutRuns(pieces)) yield { ...input, [file]: Buffer.from(rest.join(""), "latin1") };
    }
  }
}

/** The smallest input found that has the fault of `failure`, and its message. */
export async function shrink(input, failure, judge, simpler = cuts) {
  let best = { message: failure.message, input };
  let left = failure.fatal ? ATTEMPTS.fatal : ATTEMPTS.usual;
  for (let improved = true; improved; ) {
    improved = false;
    for (const candidate of simpler(best.input)) {
      if (left-- <= 0) return best;
      const { fault, message } = await judge(candidate);
      improved = fault === failure.fault;
      if (improved) {
        best = { message, input: candidate };
        break;
      }
    }
  }
  return best;
}
