// Joins the modules of the library into dist/library/bundle.js. Node takes most of a millisecond to find and read a
// module, and there are over five hundred. Each file that tsc wrote stays, as a re-export of its part of the bundle, so
// the other entries and the command line share one copy of all state with it.
import { join, relative } from "node:path";
import { buildSync } from "esbuild";
import { build } from "rolldown";

const ENTRY = "library/index.js";

/**
 * The paths within `dist` of what the entry imports, directly or not. Two parts are left out: `tracefuse/ort` imports the
 * runtime alone, and `tracefuse inspect` imports the library without Binaryen.
 */
function modulesToBundle(dist) {
  const options = { bundle: true, format: "esm", packages: "external", metafile: true, write: false };
  const external = ["*/binaryen/load.js"];
  const { inputs } = buildSync({ ...options, external, entryPoints: [ENTRY], absWorkingDir: dist }).metafile;
  return Object.keys(inputs).filter((path) => !path.startsWith("runtime/"));
}

export async function bundleLibrary(dist) {
  const paths = modulesToBundle(dist);
  const pathOf = (id) => relative(dist, id).replaceAll("\\", "/");
  // Rolldown, unlike esbuild, can keep the names of functions and classes at no cost to a call. Messages show them.
  await build({
    cwd: dist,
    input: Object.fromEntries(paths.map((path) => [path.replace(/\.js$/, ""), join(dist, path)])),
    external: (id, _, isResolved) => isResolved && !paths.includes(pathOf(id)),
    makeAbsoluteExternalsRelative: true,
    preserveEntrySignatures: "strict",
    platform: "neutral",
    treeshake: false,
    output: {
      dir: dist,
      keepNames: true,
      minifyInternalExports: false,
      chunkFileNames: "library/[name].js",
      codeSplitting: { groups: [{ name: "bundle", test: (id) => pathOf(id) !== ENTRY }] },
    },
  });
}
