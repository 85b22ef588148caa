import type { Hlo, HloBuilder } from "../builder.ts";
import { i64s, type Type } from "../syntax.ts";
import type { Rules } from "./rule.ts";

const complexOf = ({ dtype, shape }: Type): Type => ({
  dtype: dtype === "float64" ? "complex128" : "complex64",
  shape,
});

const lengthOf = ({ shape }: Type): number => shape[shape.length - 1];

const transform = (b: HloBuilder, kind: string, x: Hlo, result: Type, length: number): Hlo =>
  b.op("fft", [x], result, { fft_type: `#stablehlo<fft_type ${kind}>`, fft_length: i64s([length]) });

const partsOf = (b: HloBuilder, z: Hlo, part: Type): Hlo[] => ["real", "imag"].map((name) => b.op(name, [z], part));

export const FOURIER: Rules = {
  fft: (b, parts, { output }) => {
    const z = b.op("complex", parts, complexOf(output));
    return partsOf(b, transform(b, "FFT", z, z, lengthOf(z)), output);
  },
  rfft: (b, [x], { output }) => partsOf(b, transform(b, "RFFT", x, complexOf(output), lengthOf(x)), output),
  irfft: (b, [re, im], { output }) => {
    const length = lengthOf(output);
    // Not every device ignores the imaginary parts of the DC and Nyquist bins.
    const bin = b.iota(im.shape, im.shape.length - 1);
    const mirrored = b.map("and", b.compare("GT", bin, 0), b.compare("LT", bin, Math.ceil(length / 2)));
    const z = b.op("complex", [re, b.select(mirrored, im, 0)], complexOf(re));
    return b.map("multiply", transform(b, "IRFFT", z, output, length), length);
  },
};
