import { jit, np } from "../../dist/library/index.js";
import { uniform } from "./data.js";

export const sepia = {
  name: "sepia",
  about: "a colour matrix on a 1080p RGBA frame; jit, uint8",
  // A value at a half may round either way.
  tolerance: 1 / 255,
  setup() {
    const pixels = uniform(Uint8ClampedArray, 1920 * 1080 * 4, 0, 256, 5);
    const matrix = np.array([
      [0.393, 0.769, 0.189, 0],
      [0.349, 0.686, 0.168, 0],
      [0.272, 0.534, 0.131, 0],
      [0, 0, 0, 1],
    ]);
    const filter = jit((frame) =>
      frame.reshape(-1, 4).astype("float32").matmul(matrix.T).round().clip(0, 255).astype("uint8"),
    );
    return {
      tracefuse: () => filter(pixels).data(),
      loop() {
        const out = new Uint8ClampedArray(pixels.length);
        for (let i = 0; i < pixels.length; i += 4) {
          const red = pixels[i];
          const green = pixels[i + 1];
          const blue = pixels[i + 2];
          out[i] = 0.393 * red + 0.769 * green + 0.189 * blue;
          out[i + 1] = 0.349 * red + 0.686 * green + 0.168 * blue;
          out[i + 2] = 0.272 * red + 0.534 * green + 0.131 * blue;
          out[i + 3] = pixels[i + 3];
        }
        return out;
      },
    };
  },
};

export const lowPass = {
  name: "low-pass",
  about: "a filter of 63 taps on 10 s of sound, scaled to full volume; eager, float32",
  tolerance: 1e-5,
  setup() {
    const samples = uniform(Float32Array, 441_000, -1, 1, 6);
    const taps = np.sinc(np.arange(-31, 32).mul(0.2)).mul(np.hamming(63)).data();
    return {
      tracefuse() {
        const filtered = np.convolve(samples, taps, "valid");
        return filtered.div(filtered.abs().max()).data();
      },
      loop() {
        const out = new Float32Array(samples.length - taps.length + 1);
        let peak = 0;
        for (let i = 0; i < out.length; i++) {
          let sum = 0;
          for (let k = 0; k < taps.length; k++) sum += samples[i + k] * taps[taps.length - 1 - k];
          out[i] = sum;
          peak = Math.max(peak, Math.abs(sum));
        }
        for (let i = 0; i < out.length; i++) out[i] /= peak;
        return out;
      },
    };
  },
};
