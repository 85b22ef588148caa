// Attaches the methods of `Tensor`, and gives the dispatcher its complex arithmetic. Both are written in terms of
// `core/`, which therefore cannot import them. Every entry point that works with tensors imports this file for its side
// effect.

import { setComplexArithmetic } from "./core/dispatch.ts";
import { Tensor } from "./core/tensor.ts";
import { METHODS } from "./methods.ts";
import { expandComplexOp } from "./primitives/complex-arithmetic.ts";

const descriptors = Object.getOwnPropertyDescriptors(METHODS);
// Like the methods of a class, they must not show up in `for...in`.
for (const key of Reflect.ownKeys(descriptors)) descriptors[key as string].enumerable = false;
Object.defineProperties(Tensor.prototype, descriptors);

setComplexArithmetic(expandComplexOp);
