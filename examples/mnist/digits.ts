import { readFileSync } from "node:fs";
import { nn, type Tensor } from "tracefuse";
import { readNpy } from "tracefuse/io";
import { logits } from "./network.ts";

// The model that the command line compiles. `npm start` trains its weights first.

const weight = (name: string): Tensor =>
  readNpy(readFileSync(new URL(`../../build/mnist/${name}.npy`, import.meta.url)));
const parameters = { w1: weight("w1"), b1: weight("b1"), w2: weight("w2"), b2: weight("b2") };

/** The probability of each digit, for 28×28 images with values from 0 to 1. */
export function predict(pixels: Tensor<"float32", ["batch", 784]>) {
  return nn.softmax(logits(parameters, pixels));
}
