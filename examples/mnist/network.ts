import { nn, type Tensor } from "tracefuse";

export const PIXELS = 784;
export const HIDDEN = 128;
export const CLASSES = 10;

export type Parameters = Record<"w1" | "b1" | "w2" | "b2", Tensor>;

/** Unnormalised class scores for a batch of images with values from 0 to 1. */
export const logits = ({ w1, b1, w2, b2 }: Parameters, pixels: Tensor): Tensor =>
  nn.relu(pixels.matmul(w1).add(b1)).matmul(w2).add(b2);
