// What `require("tracefuse")` loads. The library waits for Binaryen as it starts, which only an import can do.

throw Object.assign(
  new Error(
    'tracefuse is an ES module, and cannot be loaded with require(). Set "type": "module" in package.json, name the file .mjs or .mts, or write await import("tracefuse").',
  ),
  { name: "TracefuseError", code: "load-failed" },
);
