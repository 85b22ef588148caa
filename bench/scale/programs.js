import { CHAINS } from "./chains.js";
import { LAYERS } from "./layers.js";

const sized = (makers, size) => Object.entries(makers).map(([name, make]) => [name, { size, make }]);

/** Each program, and its number of ops or layers. */
export const PROGRAMS = Object.fromEntries([...sized(CHAINS, 10_000), ...sized(LAYERS, 1000)]);
