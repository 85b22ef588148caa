import type { Primitive } from "../primitive.ts";

export const CONTROL_OPS: Record<string, Primitive> = {};
