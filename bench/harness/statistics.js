export function median(values) {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1] + sorted[sorted.length >> 1]) / 2;
}

export const geometricMean = (values) => values.reduce((product, value) => product * value) ** (1 / values.length);

/** The median over an entry's batches of the time of one call. */
export const secondsPerCall = ({ batches }) => median(batches.map(({ seconds, calls }) => seconds / calls));

/** Processor time over wall time, which stays near or below 1 on a single thread. */
export const busyCores = ({ batches }) => median(batches.map(({ cpuSeconds, seconds }) => cpuSeconds / seconds));
