// Drives a decoder as transformers.js does, through any engine with ONNX Runtime's API. No tensor is ever disposed.

const isPast = ({ name }) => name.startsWith("past_key_values");
const presentOf = (name) => name.replace("past_key_values", "present");

// The positions that the small reference models have embeddings for.
const POSITIONS = 32;

/** What the first step is given as its `before`. */
export const emptyCache = ({ Tensor }, session, batch = 1) =>
  Object.fromEntries(
    session.inputMetadata
      .filter(isPast)
      .map(({ name, shape }) => [presentOf(name), new Tensor("float32", [], [batch, shape[1], 0, shape[3]])]),
  );

/** The outputs for `tokens`, of `[batch, n]`, after the outputs `before`. */
export function decode({ Tensor }, session, before, tokens) {
  const pasts = session.inputMetadata.filter(isPast).map(({ name }) => [name, before[presentOf(name)]]);
  const past = pasts[0][1].dims[2];
  const int64 = (rows) => new Tensor("int64", rows.flat(), [rows.length, rows[0].length]);
  const feeds = {
    ...Object.fromEntries(pasts),
    input_ids: int64(tokens),
    attention_mask: int64(tokens.map((row) => new Array(past + row.length).fill(1))),
    position_ids: int64(tokens.map((row) => row.map((_, i) => (past + i) % POSITIONS))),
  };
  return session.run(Object.fromEntries(session.inputNames.map((name) => [name, feeds[name]])));
}
