// The kernels and the generated code as text, with the rows that belong to each kernel.

import { withWasm } from "../../compiler/codegen-wasm/module.ts";
import { WgslBuild } from "../../compiler/codegen-wgsl/module.ts";
import type { Program } from "../../compiler/kernels/kernel.ts";
import { printKernels } from "../../compiler/stages.ts";
import type { KernelText, Language, Section } from "./data.ts";

/**
 * Finds the sections of `text`. A section starts at a row in which `heading` captures a name, and goes on while the rows
 * are `inside` it. `names[i]` lists the names of kernel i. Kernels that are alike share their code, and so a name.
 */
function findSections(
  language: Language,
  text: string,
  heading: RegExp,
  inside: (line: string, heading: string) => boolean,
  names: readonly (readonly string[])[],
): KernelText {
  const owners = new Map<string | undefined, number[]>();
  for (const [kernel, own] of names.entries()) {
    for (const name of own) if (!owners.get(name)?.push(kernel)) owners.set(name, [kernel]);
  }
  const lines = text.trimEnd().split("\n");
  const sections = lines.flatMap((line, start): Section[] => {
    const kernels = owners.get(heading.exec(line)?.[1]);
    if (!kernels) return [];
    let end = start + 1;
    while (end < lines.length && inside(lines[end], line)) end++;
    return [{ start, end, kernels }];
  });
  return { language, text: lines.join("\n"), sections };
}

const isDeeper = (line: string, heading: string): boolean => line.search(/\S/) > heading.search(/\S/);

/** The text of the `kernels` stage. */
export function kernelsText(program: Program, target: "wasm" | "webgpu"): KernelText {
  const text = printKernels(program, target);
  const names = program.kernels.map((_, i) => [String(i)]);
  return findSections("kernels", text, /^ *kernel (\d+):/, isDeeper, names);
}

export const watText = (program: Program): KernelText =>
  withWasm([program], ({ module, functionNames }) => {
    module.shrink();
    const names = program.kernels.map((kernel) => [functionNames.get(kernel) as string]);
    return findSections("wat", module.text(), /^ \(func \$(?:pack_|small_)?(\S+)/, isDeeper, names);
  });

export function wgslText(program: Program): KernelText {
  const { code, entryPoints } = new WgslBuild([program]);
  const names = program.kernels.map((kernel) => (entryPoints.get(kernel) ?? []).map(String));
  const heading = /^\/\/ Kernel (\d+):/;
  return findSections("wgsl", code, heading, (line) => !heading.test(line), names);
}
