// Fourier transforms of one line, in float64: for the reference evaluator, and for the tables of compiled transforms.

/** Complex values, or anything else that has a real and an imaginary part. */
export type ComplexParts<T> = readonly [re: T, im: T];
export type ComplexVector = ComplexParts<Float64Array>;

export const newLine = (length: number): ComplexVector => [new Float64Array(length), new Float64Array(length)];

/**
 * `exp(-2πi k / n)`. The angle is reduced in whole numbers, so symmetric roots are equal and those on an axis exact.
 */
export function rootOfUnity(k: number, n: number): ComplexParts<number> {
  const quarters = Math.round((4 * k) / n);
  const angle = (Math.PI * (4 * k - quarters * n)) / (2 * n);
  const cos = Math.cos(angle);
  const sin = Math.sin(angle);
  const [re, im] = quarters % 2 === 0 ? [cos, 0 - sin] : [0 - sin, -cos];
  return quarters % 4 < 2 ? [re, im] : [0 - re, 0 - im];
}

export function tabulate(length: number, entry: (i: number) => ComplexParts<number>): ComplexVector {
  const [re, im] = newLine(length);
  for (let i = 0; i < length; i++) [re[i], im[i]] = entry(i);
  return [re, im];
}

/** In ascending order, with repeats. */
export function primeFactors(n: number): number[] {
  const factors: number[] = [];
  let rest = n;
  for (let p = 2; p * p <= rest; p++) for (; rest % p === 0; rest /= p) factors.push(p);
  return rest > 1 ? [...factors, rest] : factors;
}

/** The product of `x` and `y`, cut off or filled with zeros to `length`. */
function product([xRe, xIm]: ComplexVector, [yRe, yIm]: ComplexVector, length: number): ComplexVector {
  const [re, im] = newLine(length);
  for (let i = Math.min(length, xRe.length, yRe.length) - 1; i >= 0; i--) {
    re[i] = xRe[i] * yRe[i] - xIm[i] * yIm[i];
    im[i] = xRe[i] * yIm[i] + xIm[i] * yRe[i];
  }
  return [re, im];
}

/**
 * Swapping the real and imaginary parts before and after a transform turns it into the inverse transform, up to
 * scaling.
 */
export const swapped = <T>([re, im]: ComplexParts<T>): ComplexParts<T> => [im, re];

/**
 * One FFT stage. `x` holds transforms of length `done`, and this combines each `radix` of them into one. The last
 * argument is `rootsOfUnity` for the length of `x`.
 */
export function joinTransforms(
  [xRe, xIm]: ComplexVector,
  radix: number,
  done: number,
  [cos, sin]: ComplexVector,
): ComplexVector {
  const n = xRe.length;
  const [re, im] = newLine(n);
  const joined = radix * done;
  const termStride = n / radix;
  const groups = n / joined;
  for (let group = 0; group < groups; group++) {
    for (let bin = 0; bin < joined; bin++) {
      let from = group * done + (bin % done);
      let sumRe = xRe[from];
      let sumIm = xIm[from];
      for (let term = 1, root = 0; term < radix; term++) {
        from += termStride;
        root = (root + bin * groups) % n;
        sumRe += xRe[from] * cos[root] - xIm[from] * sin[root];
        sumIm += xRe[from] * sin[root] + xIm[from] * cos[root];
      }
      re[group * joined + bin] = sumRe;
      im[group * joined + bin] = sumIm;
    }
  }
  return [re, im];
}

export const rootsOfUnity = (n: number): ComplexVector => tabulate(n, (k) => rootOfUnity(k, n));

/**
 * The tables for Bluestein's algorithm. It computes a transform of length `n` by multiplying by the `chirp`, taking a
 * cyclic convolution of length `padded` ≥ `2n - 1`, and multiplying by the chirp again. `filter` is the spectrum of the
 * convolution's kernel, divided by `padded`.
 */
export function chirpTables(n: number, padded: number): { chirp: ComplexVector; filter: ComplexVector } {
  const chirp = newLine(n);
  const [re, im] = newLine(padded);
  // Squares are kept modulo 2n, where they stay exact.
  for (let i = 0, square = 0; i < n; square = (square + 2 * i + 1) % (2 * n), i++) {
    [chirp[0][i], chirp[1][i]] = rootOfUnity(square, 2 * n);
    re[i] = re[(padded - i) % padded] = chirp[0][i] / padded;
    im[i] = im[(padded - i) % padded] = -chirp[1][i] / padded;
  }
  return { chirp, filter: transformOfLength(padded)([re, im]) };
}

// Up to this prime, summing its terms is quicker than a convolution.
const MAX_DIRECT_PRIME = 61;

/** The discrete Fourier transform of lines of length `n`. */
export function transformOfLength(n: number): (x: ComplexVector) => ComplexVector {
  const factors = primeFactors(n);
  if (factors.some((factor) => factor > MAX_DIRECT_PRIME)) {
    const padded = 2 ** Math.ceil(Math.log2(2 * n - 1));
    const { chirp, filter } = chirpTables(n, padded);
    const transform = transformOfLength(padded);
    return (x) => {
      const spectrum = product(transform(product(x, chirp, padded)), filter, padded);
      return product(swapped(transform(swapped(spectrum))), chirp, n);
    };
  }
  const roots = rootsOfUnity(n);
  return (x) => {
    let line = x;
    let done = 1;
    for (const radix of factors) {
      line = joinTransforms(line, radix, done, roots);
      done *= radix;
    }
    return line;
  };
}
