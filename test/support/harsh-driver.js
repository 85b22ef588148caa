// Software drivers are kinder than WGSL asks them to be. This rewrites shaders to take the liberties that a real one may.

const PRELUDE = `
var<private> trapped: bool;
fn noted(at: u32, length: u32) -> u32 { trapped |= at >= length; return at; }
fn unless_trapped(at: u32, length: u32) -> u32 { trapped |= at >= length; return select(at, length - 1u, trapped); }
// Moves a normal float by 2 ulp, up or down as its bits have it. With the rounding before, that is up to 2.5.
fn off(x: f32) -> f32 {
  let bits = bitcast<u32>(x);
  let moved = select(bits - 2u, bits + 2u, countOneBits(bits) % 3u == 0u);
  return select(x, bitcast<f32>(moved), ((bits >> 23u) & 255u) - 2u < 252u);
}
`;

/** The position of the bracket that closes the one at `start`. */
function closing(code, start) {
  let depth = 0;
  for (let at = start; ; at++) {
    if ("([".includes(code[at])) depth++;
    if (")]".includes(code[at]) && --depth === 0) return at;
  }
}

/** Replaces each match of `opening`, which ends in a bracket, and all up to the bracket that closes it. Inner ones go first. */
function replaceBracketed(code, opening, replace) {
  return [...code.matchAll(opening)].reduceRight((text, match) => {
    const start = match.index + match[0].length;
    const end = closing(text, start - 1);
    return text.slice(0, match.index) + replace(text.slice(start, end), match[1]) + text.slice(end + 1);
  }, code);
}

/** After an access out of bounds, all the stores of the thread go to the last element. */
function withTraps(code) {
  return replaceBracketed(code, /\b(k\d+_b\d+)\[/g, (at, name) => {
    const check = code.includes(`read_write> ${name}:`) ? "unless_trapped" : "noted";
    return `${name}[${check}(u32(${at}), arrayLength(&${name}))]`;
  });
}

/** Spoils each scalar `sqrt`, and each `/` in the functions that kernels share, all of which divide floats. */
function withLooseArithmetic(code) {
  const quotient = /(\w+(?:\((?:[^()]|\((?:[^()]|\([^()]*\))*\))*\))?) \/ (\w+(?:\([^()]*\))?)/g;
  const loose = code.replace(/^fn \w+_f32\(.*\{\n[\s\S]*?^\}/gm, (body) => body.replace(quotient, "off($1 / $2)"));
  return replaceBracketed(loose, /\bsqrt\(/g, (x) => `off(sqrt(${x}))`);
}

/** Makes `device` trap on an access out of bounds, and be 2 ulp off in division and square roots. */
export function makeHarsh(device) {
  const create = device.createShaderModule.bind(device);
  device.createShaderModule = ({ code }) => create({ code: withTraps(withLooseArithmetic(code)) + PRELUDE });
  return device;
}
