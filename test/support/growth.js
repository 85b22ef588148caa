import { expect } from "vitest";

/** The block of wasm memory that holds `tensor`, which must be a prefix of a growing buffer. */
export function blockOf(tensor) {
  const block = tensor.source.buffer?.block;
  expect(block, "the block of a growing buffer").toBeDefined();
  return block;
}

/**
 * Grows a tree of continuations from `root`, mostly from the latest node and now and then from an earlier one.
 * `extend` gets a node, and a function that gives a whole number below its argument. Every node that is left is checked at the end.
 */
export function randomTree({ steps, root, extend, check, dispose, disturb }) {
  let state = 1;
  const pick = (count) => {
    state = (state * 48271) % 2147483647;
    return state % count;
  };
  const nodes = [root];
  for (let step = 0; step < steps; step++) {
    nodes.push(extend(pick(4) > 0 ? nodes.at(-1) : nodes[pick(nodes.length)], pick));
    if (pick(5) === 0) check(nodes[pick(nodes.length)]);
    if (pick(3) === 0) dispose(nodes.splice(pick(nodes.length), 1)[0]);
    if (pick(20) === 0) disturb();
  }
  for (const node of nodes) check(node);
}
