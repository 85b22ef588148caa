import type { Primitive } from "../../primitive.ts";
import { cond } from "./cond.ts";
import { scan } from "./scan.ts";
import { whileLoop } from "./while.ts";

export const CONTROL_OPS: Record<string, Primitive> = { cond, whileLoop, scan };
