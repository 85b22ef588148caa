import { fileURLToPath } from "node:url";

/** The path of a reference file. They are kept beside the repository, not in it. */
export const referencePath = (name) => fileURLToPath(new URL(`../../shared/reference/${name}`, import.meta.url));
