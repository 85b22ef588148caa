import type { Dispatch, GpuConstant, GpuFunctionManifest } from "../../runtime/gpu/manifest.ts";
import type { Kernel, Program } from "../kernels/kernel.ts";
import type { WeightTable } from "../kernels/weights.ts";
import { ConstantTable } from "./constants.ts";
import { ModuleText } from "./entry-points.ts";
import { ManifestBuilder } from "./manifest.ts";
import type { SchedulePolicy } from "./shortlists.ts";

/** One WGSL module for several programs, which share their weights and any identical kernels. */
export class WgslBuild {
  readonly code: string;
  readonly table: WeightTable;
  readonly constants: GpuConstant[];
  /** The manifest of each program. */
  readonly functions: GpuFunctionManifest[];
  /** The kernel that each dispatch runs. */
  readonly kernelOf = new Map<Dispatch, Kernel>();
  /** The numbers of the entry points of each kernel. */
  readonly entryPoints = new Map<Kernel, number[]>();

  constructor(programs: readonly Program[], policy: SchedulePolicy = "fixed") {
    const text = new ModuleText();
    const constants = new ConstantTable();
    const parts = { text, constants, kernelOf: this.kernelOf, entryPoints: this.entryPoints };
    this.functions = programs.map((program) => new ManifestBuilder(program, parts, policy).build());
    this.code = text.code;
    this.table = constants.weights;
    this.constants = constants.constants;
  }
}
