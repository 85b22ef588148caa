import { np, spec, trace } from "tracefuse";
import { mutateText, textOf } from "../mutate/text.js";
import { assertThat, checkLength, unlessRefused } from "../oracle.js";

// The strings that the library parses.

const ones = (shape) => np.ones(shape);

function checkResult(f, shapes) {
  const result = f(...shapes.map(ones));
  checkLength({ dtype: result.dtype, shape: result.shape, data: result.data() });
  const specs = shapes.map((shape) => spec("float32", shape));
  assertThat(String(trace(f, specs).results[0].type.shape) === String(result.shape), "Tracing gave another shape.");
  return unlessRefused(() =>
    trace(
      f,
      shapes.map((shape) =>
        spec(
          "float32",
          shape.map((size) => `n${size}`),
        ),
      ),
    ),
  );
}

/** Mutates letter by letter: blanks make each a token, and are taken out again. */
const mutateLetters = (text, choices, words) => mutateText([...text].join(" "), choices, words).replaceAll(" ", "");

export const einsum = {
  count: 400,
  seeds: () => ["ij,jk->ik", "ii", "...ij,...jk", "i,i,i->", "bhqd,bhkd->bhqk", "a...b->b...a", ",i->i", "iij,jk,k->i"],
  mutate: (text, choices) => ({ subscripts: Buffer.from(mutateLetters(text, choices, ["...", "->", ",", "Z", "\t"])) }),
  read(input) {
    const text = textOf(input.subscripts);
    // Operands that mostly fit: an axis for each letter, and one for an ellipsis.
    const shapeOf = (term) => (term.match(/\.\.\.|\w/g) ?? []).slice(0, 6).map((label) => label.charCodeAt(0) % 4);
    const shapes = text.split("->")[0].split(",").slice(0, 4).map(shapeOf);
    return checkResult((...operands) => np.einsum(text, ...operands), shapes);
  },
};

export const index = {
  count: 400,
  seeds: () => ["1:5:2", ":,...", "::-1,-2:", "...,3:0:-2", " +1 : 4 ,:2,0::3"],
  mutate: (text, choices) => ({ index: Buffer.from(mutateText(text, choices, [":", "...", "-", "+", ","])) }),
  async read(input) {
    const parts = textOf(input.index).split(",").slice(0, 6);
    await checkResult((x) => x.get(...parts), [[5, 3, 2]]);
    await checkResult((x) => x.at(...parts).add(1), [[5, 3, 2]]);
  },
};
