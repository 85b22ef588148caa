export * from "tracefuse/ort";
export { default } from "tracefuse/ort";
