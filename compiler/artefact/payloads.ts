import type { BuildStamps } from "../../runtime/artefact/assets.ts";
import { seedSlot } from "../../runtime/seed.ts";
import { ALIGNMENT } from "../../runtime/wasm/memory.ts";
import { hashBytes } from "../../runtime/weights.ts";
import { WasmBuild } from "../codegen-wasm/module.ts";
import { embedRelaxedTiles } from "../codegen-wasm/relaxed-simd.ts";
import { WgslBuild } from "../codegen-wgsl/module.ts";
import { isHeavy } from "../codegen-wgsl/shortlists.ts";
import type { Phases } from "../ir/phases.ts";
import type { Program } from "../kernels/kernel.ts";
import { withoutSourceFolders } from "../kernels/manifest.ts";
import { stagesOf } from "../kernels/stages.ts";
import type { CompiledTarget, CompilerOptions } from "../options.ts";
import { weightImage } from "./weights-file.ts";

// Generates the code and the weights file of an artefact, for each target.

/** The part of an artefact that depends on its target. */
export interface Payload {
  /** The extension of the code's file, which is also the name of its option in `load`. */
  readonly kind: string;
  readonly code: Uint8Array | string;
  readonly weights: Uint8Array;
  readonly manifest: Pick<BuildStamps, "moduleStamp">;
  /** Whether the runtime has to pick among schedules, which only the full runtime can do. */
  readonly picksSchedules?: boolean;
}

const stampOf = (code: Uint8Array): string => `build ${(hashBytes(code) >>> 0).toString(16)}`;

export const PAYLOADS: Record<
  CompiledTarget,
  (programs: readonly Program[], options: CompilerOptions) => Phases<Payload>
> = {
  *wasm(programs, { deterministic, threads = 1 }) {
    const build = new WasmBuild(programs, { replaceableTiles: !deterministic });
    try {
      yield* build.emit(programs);
      const { module, table, functions } = build;
      const { file: weights, bytes: staticBytes } = weightImage(table.weights, ALIGNMENT, true);
      yield* module.shrinkPhases();
      const manifest = {
        functions: functions.map(withoutSourceFolders),
        staticBytes,
        moduleStamp: stampOf(module.binary()),
      };
      module.export("setup", manifest.moduleStamp);
      yield* embedRelaxedTiles(module);
      const picksSchedules = functions.some(({ tileFamilies }) => tileFamilies);
      return { kind: "wasm", code: module.binary(), weights, manifest: { ...manifest, threads }, picksSchedules };
    } finally {
      build.module.dispose();
    }
  },
  *webgpu(programs, { deterministic }) {
    // Choosing schedules needs the full runtime, which is not worth its size for a model that has only light kernels.
    const chooses = programs.some((program) => program.kernels.some(isHeavy) || needsFullRuntime(program));
    const choosing = deterministic ? "by-size" : "compact";
    const { code, table, functions, constants } = new WgslBuild(programs, chooses ? choosing : "fixed");
    const { file: weights, offsets } = weightImage(table.weights, 8, false);
    yield;
    const moduleStamp = stampOf(new TextEncoder().encode(code));
    const manifest = { functions: functions.map(withoutSourceFolders), constants, offsets, moduleStamp };
    const picksSchedules = functions.some(({ choices }) => choices);
    return { kind: "wgsl", code: `${code}\n// ${moduleStamp}\n`, weights, manifest, picksSchedules };
  },
};

/** Whether `program` needs any of the runtime's statements that are labelled `OPTIONAL`. */
export function needsFullRuntime({ manifest, steps }: Program): boolean {
  const { flags, log, growth, timeLimit } = manifest;
  return Boolean(flags || log || growth || timeLimit || seedSlot(manifest)) || stagesOf(steps).length > 0;
}
