export * from "./convolution.ts";
export * from "./stft.ts";
export type { Window } from "./windows.ts";
