import type { Primitive } from "../primitive.ts";

export const CUSTOM_OPS: Record<string, Primitive> = {};
