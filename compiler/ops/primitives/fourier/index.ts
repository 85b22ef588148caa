import { fftMirror, fftStage } from "./stages.ts";
import { fft, irfft, rfft } from "./transforms.ts";

export const FOURIER_OPS = { fft, rfft, irfft, fftStage, fftMirror };
