import type { Size, StagedBuffer, StageManifest } from "../../runtime/manifest.ts";
import { roundUp } from "../../runtime/wasm/memory.ts";
import { type Dim, maxDim, mulDims, toSize } from "../ir/dim.ts";
import { addTo, getOrCompute } from "../ir/maps.ts";
import type { BufferLocation, Kernel, Program, StageStep } from "../kernels/kernel.ts";
import { becomesKnownAt, stageChecks, stagesOf, stagesOfKernels, stagesOpenedBy } from "../kernels/stages.ts";

const keyOf = (location: BufferLocation): string => ("index" in location ? `${location.kind} ${location.index}` : "");

/**
 * The table through which a function and the host exchange values at the start of each stage. The function writes the
 * sizes that it has computed from data. The host writes the values of formulas of those sizes, and the addresses of
 * the buffers that it has allocated.
 */
export class StageTable {
  readonly stages: readonly StageStep[];
  readonly #program: Program;
  #length = 0;
  readonly #symbols = new Map<string, { readonly symbol: Size; readonly word: number }>();
  readonly #locations = new Map<string, number>();
  readonly #buffers = new Map<StageStep, StagedBuffer[]>();
  readonly #stageOfKernel: ReadonlyMap<Kernel, StageStep>;
  readonly #workSpaces = new Map<StageStep, { readonly word: number; bytes: Dim }>();

  constructor(program: Program) {
    this.#program = program;
    this.stages = stagesOf(program.steps);
    this.#stageOfKernel = stagesOfKernels(program.steps);
    for (const [buffer, stage] of program.allocatedBy) {
      const location = program.locations.get(buffer) as Extract<BufferLocation, { index: number }>;
      if (this.#locations.has(keyOf(location))) continue;
      const word = this.#length++;
      this.#locations.set(keyOf(location), word);
      const isOutput = location.kind === "output";
      const bytes = isOutput
        ? mulDims(buffer.size, program.target.limits.elementBytes(buffer.dtype))
        : program.slots[location.index];
      addTo(this.#buffers, stage, { word, bytes: toSize(bytes), ...(isOutput && { output: location.index }) });
    }
  }

  /** The bytes of the table, once all code is made. */
  get bytes(): number {
    return roundUp(4 * this.#length);
  }

  /** The word with the value of a data size, or of a formula of them. */
  wordOfSymbol(symbol: Size): number {
    return getOrCompute(this.#symbols, String(symbol), () => ({ symbol, word: this.#length++ })).word;
  }

  /** The word with the address of `location`, if a stage allocates it. */
  wordOfLocation(location: BufferLocation): number | undefined {
    return this.#locations.get(keyOf(location));
  }

  /** The word with the address of a work space of `bytes`, which the stage that `kernel` runs in allocates. */
  wordOfWorkSpace(kernel: Kernel, bytes: Dim): number {
    const stage = this.#stageOfKernel.get(kernel) as StageStep;
    const space = getOrCompute(this.#workSpaces, stage, () => ({ word: this.#length++, bytes }));
    space.bytes = maxDim(space.bytes, bytes);
    return space.word;
  }

  /** What the host must do at the start of each stage, once all code is made. */
  manifests(): StageManifest[] {
    const exits = new Set(this.stages.map(({ exit }) => exit));
    const formulas = [...this.#symbols.values()].filter(({ symbol }) => typeof symbol === "object");
    return this.stages.map((stage) => {
      // The buffers of the stage after a `cond` include its results, so the branch has allocated them already.
      const own = exits.has(stage) ? [] : stagesOpenedBy(stage).flatMap((opened) => this.#buffers.get(opened) ?? []);
      const work = this.#workSpaces.get(stage);
      return {
        ...stageChecks(this.#program, stage, (name) => this.wordOfSymbol(name)),
        formulas: formulas
          .filter(({ symbol }) => becomesKnownAt(stage, symbol))
          .map(({ symbol, word }) => ({ word, size: symbol })),
        buffers: work ? [...own, { word: work.word, bytes: toSize(work.bytes) }] : own,
      };
    });
  }
}
