/** A generation may compile once for its prompt's exact sizes, and once more for all sizes. */
const MOST_COMPILATIONS = 2;

const rootMeanSquare = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0) / values.length);

/**
 * The largest error of an element, measured against its size plus the typical size, so that a value which cancels to
 * almost zero does not need more digits than float32 has. It is NaN if any element is.
 */
export function elementError(actual, expected) {
  const typical = rootMeanSquare(expected);
  let worst = 0;
  for (let i = 0; i < expected.length; i++) {
    if (actual[i] === expected[i]) continue;
    worst = Math.max(worst, Math.abs(actual[i] - expected[i]) / (Math.abs(expected[i]) + typical));
  }
  return worst;
}

/** The largest difference over the largest expected magnitude. It is NaN if any element is. */
export function peakError(actual, expected) {
  const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
  return largest(expected.map((value, i) => actual[i] - value)) / largest(expected);
}

/** The norm of the difference over the norm of `expected`. */
export function normError(actual, expected) {
  return rootMeanSquare(expected.map((value, i) => actual[i] - value)) / rootMeanSquare(expected);
}

const WINDOW = 512;

/** The magnitudes of a short-time Fourier transform, with a Hann window and half of it as the hop. */
function spectrogram(samples) {
  const cosines = Float64Array.from({ length: WINDOW }, (_, i) => Math.cos((2 * Math.PI * i) / WINDOW));
  const sines = Float64Array.from({ length: WINDOW }, (_, i) => Math.sin((2 * Math.PI * i) / WINDOW));
  const magnitudes = [];
  for (let start = 0; start < samples.length; start += WINDOW / 2) {
    const frame = cosines.map((cosine, i) => ((samples[start + i] ?? 0) * (1 - cosine)) / 2);
    for (let bin = 0; bin <= WINDOW / 2; bin++) {
      let real = 0;
      let imaginary = 0;
      for (let i = 0; i < WINDOW; i++) {
        real += frame[i] * cosines[(bin * i) % WINDOW];
        imaginary += frame[i] * sines[(bin * i) % WINDOW];
      }
      magnitudes.push(Math.hypot(real, imaginary));
    }
  }
  return magnitudes;
}

/** How much two sounds differ, apart from their phases. */
export const spectralError = (actual, expected) => normError(spectrogram(actual), spectrogram(expected));

/** Throws unless an engine's result of a job agrees with the reference's. Returns the largest error of its outputs. */
export function checkResult(actual, expected, { tolerance, measureError = elementError }) {
  if (String(actual.tokens) !== String(expected.tokens)) {
    throw new Error(`wrong tokens: got ${actual.tokens}, but should be ${expected.tokens}`);
  }
  let worst = 0;
  for (const [name, wanted] of Object.entries(expected.outputs)) {
    const output = actual.outputs[name];
    const got = output && `${output.dtype}[${output.shape}]`;
    const type = `${wanted.dtype}[${wanted.shape}]`;
    if (got !== type) throw new Error(`wrong output: ${name} is ${got ?? "missing"}, but should be ${type}`);
    const error = measureError(output.data, wanted.data);
    if (!(error <= tolerance)) {
      throw new Error(`wrong output: ${name} has an error of ${error.toPrecision(2)}, and ${tolerance} is allowed`);
    }
    worst = Math.max(worst, error);
  }
  if (expected.tokens && actual.compilations > MOST_COMPILATIONS) {
    throw new Error(`compiled ${actual.compilations} times in one generation, and ${MOST_COMPILATIONS} are allowed`);
  }
  return worst;
}
