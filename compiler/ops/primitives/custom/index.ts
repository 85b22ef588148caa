import type { Primitive } from "../../primitive.ts";
import { checkpoint } from "./checkpoint.ts";
import { customDerivative } from "./derivative.ts";
import { customLinear } from "./linear.ts";

export const CUSTOM_OPS: Record<string, Primitive> = { checkpoint, customDerivative, customLinear };
