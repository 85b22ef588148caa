import { fail } from "../../../compiler/ir/location.ts";
import { range } from "../../../compiler/ir/types.ts";
import { checkList, describe } from "../../core/arguments.ts";

export const CALLER = "np.einsum";
const ELLIPSIS = "...";

/** A letter, a number in the interleaved form, or one of the axes that an ellipsis stands for. */
export type Label = string | number;

/** The labels of each operand, and those of the result if they were given. */
export interface Subscripts {
  readonly inputs: readonly (readonly Label[])[];
  readonly output?: readonly Label[];
}

const reject = (reason: string): never => fail("invalid-argument", `The subscripts of ${CALLER} ${reason}.`);

export function parseSubscripts(text: string): Subscripts {
  const [left, right, ...more] = text.replace(/\s/g, "").split("->");
  if (more.length > 0) reject(`may hold only one "->", but are ${describe(text)}`);
  const labelsOf = (term: string): Label[] =>
    (term.match(/\.\.\.|./gu) ?? []).map((token) =>
      token === ELLIPSIS || /[\p{L}\p{N}]/u.test(token)
        ? token
        : reject(`must be letters and "...", but ${describe(text)} has ${describe(token)}`),
    );
  return { inputs: left.split(",").map(labelsOf), output: right === undefined ? undefined : labelsOf(right) };
}

/** Reads the labels of one operand in the interleaved form. */
export const readLabelList = (list: unknown): Label[] =>
  checkList(CALLER, "subscripts", list).map((label) =>
    label === ELLIPSIS || Number.isInteger(label)
      ? (label as Label)
      : reject(`must be a string, or lists of whole numbers and "...", but one holds ${describe(label)}`),
  );

/** Ellipses line up from the right, as in broadcasting, so their axes are numbered from there. */
const ellipsisLabels = (count: number): Label[] => range(0, count).map((i) => `${ELLIPSIS}[${i - count}]`);

function expand(labels: readonly Label[], count: number): Label[] {
  if (labels.indexOf(ELLIPSIS) !== labels.lastIndexOf(ELLIPSIS)) reject('may hold only one "..." for each tensor');
  return labels.flatMap((label) => (label === ELLIPSIS ? ellipsisLabels(count) : [label]));
}

/**
 * Expands the ellipses and infers any missing output, so that every axis of the operands and of the result has a label.
 */
export function resolveSubscripts({ inputs, output }: Subscripts, ranks: readonly number[]): Required<Subscripts> {
  if (inputs.length !== ranks.length) reject(`name ${inputs.length} operands, but it got ${ranks.length}`);
  const unnamed = inputs.map((labels, i) => {
    const named = labels.filter((label) => label !== ELLIPSIS).length;
    if (named === ranks[i] || (named < ranks[i] && labels.includes(ELLIPSIS))) return ranks[i] - named;
    return fail(
      "shape-mismatch",
      `${CALLER} got the subscripts "${labels.join("")}" for operand ${i}, which has ${ranks[i]} axes.`,
    );
  });
  const all = inputs.flat().filter((label) => label !== ELLIPSIS);
  const single = all.filter((label) => all.indexOf(label) === all.lastIndexOf(label));
  const result = output ?? [ELLIPSIS, ...single.sort((a, b) => (a < b ? -1 : 1))];
  for (const [i, label] of result.entries()) {
    if (label === ELLIPSIS) continue;
    if (!all.includes(label)) reject(`give the result the label ${describe(label)}, which no operand has`);
    if (result.indexOf(label) < i) reject(`give the result the label ${describe(label)} twice`);
  }
  return {
    inputs: inputs.map((labels, i) => expand(labels, unnamed[i])),
    output: expand(result, Math.max(...unnamed)),
  };
}
