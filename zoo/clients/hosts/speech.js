import wavefile from "wavefile/dist/wavefile.js";

/** The samples of a WAV file. */
export function decodeWave(bytes) {
  const wave = new wavefile.WaveFile(new Uint8Array(bytes));
  wave.toBitDepth("32f");
  return wave.getSamples(false, Float32Array);
}
