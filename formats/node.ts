// The entry of `tracefuse/node`: the readers that need a file system.

export { CheckpointReader } from "./checkpoint/reader.ts";
