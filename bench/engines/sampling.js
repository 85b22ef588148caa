/** Fills a context by asking `next(token, position)` for one token after another, starting from `first`. */
export function sampleTokens(first, context, next) {
  const tokens = new Float32Array(context);
  for (let position = 0, token = first.data[0]; position < context; position++) {
    token = next(token, position);
    tokens[position] = token;
  }
  return tokens;
}
