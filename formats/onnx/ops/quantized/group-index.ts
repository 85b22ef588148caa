import { fail } from "../../../../compiler/ir/location.ts";
import { range } from "../../../../compiler/ir/types.ts";
import { dataOf, type Tensor, tensorOf } from "../../../../library/core/tensor.ts";
import { copyField } from "../../packed.ts";
import type { OnnxNode } from "../node.ts";

// The input g_idx of MatMulNBits gives the group, and so the scale, of each row of the weights. Sorting the rows by group,
// and permuting the activations to match, turns this into an ordinary block-quantized matmul.

interface SortedWeights {
  /** Bytes of the shape [columns, blocks, bytes in a block]. */
  readonly packed: Tensor;
  /** The original index of each sorted row. The index K, one past the last row, pads the last block of a group. */
  readonly rows: Tensor;
  /** The group of each block. */
  readonly groups: Tensor;
}

const vector = (values: readonly number[]): Tensor =>
  tensorOf({ dtype: "int32", shape: [values.length], data: Int32Array.from(values) });

function sortRows(node: OnnxNode, packed: Tensor, groupIndex: Tensor): SortedWeights {
  const inner = node.int("K");
  const columns = node.int("N");
  const bits = node.int("bits", 4);
  const block = node.int("block_size");
  const members = range(0, Math.ceil(inner / block)).map((): number[] => []);
  const groupOfRow = dataOf(groupIndex).data;
  if (groupIndex.dtype !== "int32" || groupOfRow.length < inner) {
    fail("shape-mismatch", `Its g_idx must have an int32 for each of ${inner} rows.`);
  }
  for (let row = 0; row < inner; row++) {
    const group = groupOfRow[row];
    if (!members[group]) fail("invalid-index", `Its g_idx names the group ${group}, but there are ${members.length}.`);
    members[group].push(row);
  }
  const blockCounts = members.map(({ length }) => Math.ceil(length / block));
  const rows = members.flatMap((own, group) => range(0, blockCounts[group] * block).map((i) => own[i] ?? inner));
  const groups = blockCounts.flatMap((count, group) => Array<number>(count).fill(group));

  const source = dataOf(packed).data as Uint8Array;
  const sourceRows = members.length * block;
  if (packed.dtype !== "uint8" || source.length * 8 !== columns * sourceRows * bits) {
    fail("shape-mismatch", `Its weights must be ${(columns * sourceRows * bits) / 8} elements of uint8.`);
  }
  const data = new Uint8Array((columns * rows.length * bits) / 8);
  for (let column = 0; column < columns; column++) {
    for (let i = 0; i < rows.length; i++) {
      if (rows[i] < inner) copyField(bits, source, column * sourceRows + rows[i], data, column * rows.length + i);
    }
  }
  const shape = [columns, groups.length, (block * bits) / 8];
  return { packed: tensorOf({ dtype: "uint8", shape, data }), rows: vector(rows), groups: vector(groups) };
}

const lastSorted = new WeakMap<OnnxNode, { packed: Tensor; groupIndex: Tensor; sorted: SortedWeights }>();

/** The weights of `node` with their rows sorted by group. All calls and traces of a model share the result. */
export function sortedByGroup(node: OnnxNode, packed: Tensor, groupIndex: Tensor): SortedWeights {
  const last = lastSorted.get(node);
  if (last?.packed === packed && last.groupIndex === groupIndex) return last.sorted;
  if (packed.traced || groupIndex.traced) node.refuse("With g_idx, that and the weights must be constants.");
  const sorted = sortRows(node, packed, groupIndex);
  lastSorted.set(node, { packed, groupIndex, sorted });
  return sorted;
}
