/** The exports of an artefact's source, run as a script: no module is left behind in the process. */
export function evaluateArtefact(source, run = (script) => new Function(`return ${script}`)()) {
  const body = source.replaceAll("export const ", "const ").replaceAll("import.meta.url", "undefined");
  const names = [...source.matchAll(/^export const (\w+)/gm)].map(([, name]) => name);
  return run(`(() => { ${body}\nreturn { ${names} }; })()`);
}

/** Loads what `compile` gave, from memory. */
export function loadFiles({ files }, options = {}) {
  const ending = (suffix) => Object.entries(files).find(([name]) => name.endsWith(suffix))?.[1];
  const wgsl = ending(".wgsl");
  const parts = { wasm: ending(".wasm"), weights: ending(".weights.bin"), wgsl, device: wgsl && globalThis.testDevice };
  const supplied = Object.entries(parts).filter(([, part]) => part);
  return evaluateArtefact(ending(".js")).load({ ...Object.fromEntries(supplied), ...options });
}
