export * from "./frequencies.ts";
export * from "./transforms.ts";
