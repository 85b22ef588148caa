import "./check-host.ts";
import type Binaryen from "binaryen";
import { MAX_SHARED_PAGES } from "../../../runtime/threads/memory.ts";
import { memoized } from "../../ir/maps.ts";
import { type Phases, runPhases } from "../../ir/phases.ts";
import { binaryen, newModule } from "./toolkit.ts";

// A small builder for wasm modules, on top of Binaryen. The rest of the back end uses this instead of Binaryen's API.

/** An instruction with its operands. It can be used once: Binaryen's IR is a tree. */
export type Code = number & { readonly code: unique symbol };

export type ValueType = "i32" | "i64" | "f32" | "f64" | "v128";

/** An instruction's name in the text format, such as `f32x4.add`. */
export type Instruction = `${ValueType | "i8x16" | "i16x8" | "i32x4" | "i64x2" | "f32x4" | "f64x2"}.${string}`;

export interface Local {
  readonly index: number;
  readonly type: ValueType;
}

/** Declares a new local in the function that is being defined. */
export type NewLocal = (type: ValueType) => Local;

type FunctionBody = (parameters: Local[], local: NewLocal) => readonly Code[];

const typeOf = (type: ValueType | undefined): Binaryen.Type => binaryen[type ?? "none"];

type BinaryenConstructor = (...operands: unknown[]) => Code;

/**
 * Binaryen's own builders mark a load of 32 bits as signed. Its optimiser then widens even a uint32 to int64 with its
 * sign, and so too the bits of a float, whose load it turns into an integer's.
 */
function unsignedLoad(module: Binaryen.Module, type: Binaryen.Type): BinaryenConstructor {
  const raw = binaryen as unknown as { _BinaryenLoad: BinaryenConstructor };
  return (offset, align, address) => raw._BinaryenLoad(module.ptr, 4, false, offset, align, type, address, 0);
}

/** Binaryen spells a conversion such as `i32.trunc_sat_f32_s` as `i32.trunc_s_sat.f32`. */
function builderOf(module: Binaryen.Module, name: Instruction): BinaryenConstructor | undefined {
  if (name === "i32.load") return unsignedLoad(module, binaryen.i32);
  if (name === "f32.load") return unsignedLoad(module, binaryen.f32);
  const conversion = /^(\w+)\.(convert|trunc)(_sat)?_([fi]\d\d)_([su])$/.exec(name);
  const [, type, verb, saturating = "", source, sign] = conversion ?? [];
  const path = conversion ? [type, `${verb}_${sign}${saturating}`, source] : name.split(".");
  return path.reduce((within: unknown, key) => (within as Record<string, unknown>)[key], module) as
    | BinaryenConstructor
    | undefined;
}

const buildersOf = memoized((_: Binaryen.Module) => new Map<string, BinaryenConstructor>());

// Each removes locals or dead code and keeps the order of the rest. Full optimisation would inline every kernel into
// one function, which an engine could then never tier up.
const SHRINKING_PASSES = [
  "simplify-locals-nostructure",
  "precompute",
  "optimize-instructions",
  "vacuum",
  "coalesce-locals",
  "reorder-locals",
  "vacuum",
  "remove-unused-names",
  "merge-blocks",
];

// A whole vision model has a few thousand locals. Past this many, the passes would take many seconds to save a tenth
// of the gzipped size.
const MAX_LOCALS_SHRUNK = 20_000;
// From 8,192 locals in one function, Binaryen keeps their interferences in a hash table, and a second turns into
// minutes.
const MAX_LOCALS_COALESCED = 8191;

export interface ModuleOptions {
  /** Threads need a shared memory. */
  readonly shared?: boolean;
  readonly relaxedSimd?: boolean;
  /** Calls the tile functions through a table, so that another module can replace them. See `relaxed-simd.ts`. */
  readonly replaceableTiles?: boolean;
}

/** Adds a tile function to a module, unless it is there already, and returns its name. */
export type TileGenerator = (w: WasmModule) => string;

const TILE_TABLE = "tiles";

/** A module under construction. It imports its memory as `env.memory`. */
export class WasmModule {
  readonly options: ModuleOptions;
  readonly #module = newModule();
  readonly #builders = buildersOf(this.#module);
  #labels = 0;
  #locals = 0;
  #maxLocals = 0;
  #relaxedChoices = 0;
  /** The tile functions in the table, in its order. */
  readonly #table: { name: string; generate: TileGenerator }[] = [];

  constructor(options: ModuleOptions = {}) {
    this.options = options;
    const { shared = false, relaxedSimd } = options;
    const { SIMD128, BulkMemory, BulkMemoryOpt, NontrappingFPToInt, RelaxedSIMD } = binaryen.Features;
    const optional = (shared ? binaryen.Features.Atomics : 0) | (relaxedSimd ? RelaxedSIMD : 0);
    this.#module.setFeatures(SIMD128 | BulkMemory | BulkMemoryOpt | NontrappingFPToInt | optional);
    // In the other order the import is silently dropped.
    this.#module.setMemory(1, shared ? MAX_SHARED_PAGES : -1, null, [], shared);
    this.#module.addMemoryImport("0", "env", "memory", shared);
  }

  /** Any instruction whose operands are other instructions, or lane numbers. */
  op(name: Instruction, ...operands: (Code | number | bigint | readonly number[])[]): Code {
    let builder = this.#builders.get(name);
    if (!builder) {
      builder = builderOf(this.#module, name);
      if (typeof builder !== "function") throw new Error(`Binaryen has no builder for ${name}.`);
      this.#builders.set(name, builder);
    }
    return builder(...operands);
  }

  /**
   * A load or a store at `address + offset`, with no promise of alignment. The operands that follow are the lane, if it
   * has one, and the value.
   */
  access(name: Instruction, address: Code, offset: number, ...operands: (Code | number)[]): Code {
    return name.endsWith("_lane")
      ? this.op(name, offset, 1, operands[0], address, operands[1])
      : this.op(name, offset, 1, address, ...operands);
  }

  i32 = (value: number): Code => this.op("i32.const", value | 0);

  /** A constant vector: `lanes` has 16 bytes. */
  v128(lanes: Float32Array | Int32Array | Float64Array | BigInt64Array): Code {
    return this.op("v128.const", [...new Uint8Array(lanes.buffer)]);
  }

  /**
   * Whether relaxed SIMD may be used. Asking has a side effect: in an artefact, the tile function that asks gets a
   * relaxed copy.
   */
  choosesRelaxed(): boolean {
    this.#relaxedChoices++;
    return this.options.relaxedSimd ?? false;
  }

  /** Binaryen has no builders for relaxed SIMD. */
  #relaxed(operation: string, a: Code, b: Code, c: Code): Code {
    const raw = binaryen as unknown as {
      _BinaryenSIMDTernary: BinaryenConstructor;
      Operations: Record<string, number>;
    };
    return raw._BinaryenSIMDTernary(this.#module.ptr, raw.Operations[operation], a, b, c);
  }

  /** `a * b + c` on vectors of floats. With relaxed SIMD it is one instruction, which may round once. */
  multiplyAdd(a: Code, b: Code, c: Code, shape: "f32x4" | "f64x2" = "f32x4"): Code {
    const relaxed = shape === "f32x4" ? "RelaxedMaddVecF32x4" : "RelaxedMaddVecF64x2";
    if (this.choosesRelaxed()) return this.#relaxed(relaxed, a, b, c);
    return this.op(`${shape}.add`, this.op(`${shape}.mul`, a, b), c);
  }

  /** Adds four products of bytes to each lane of `sums`. It needs relaxed SIMD, and is exact if `small` is in 0…127. */
  addByteProducts(signed: Code, small: Code, sums: Code): Code {
    return this.#relaxed("RelaxedDotI8x16I7x16AddSToVecI32x4", signed, small, sums);
  }

  get = (local: Local): Code => this.#module.local.get(local.index, binaryen[local.type]) as Code;
  set = (local: Local, value: Code): Code => this.#module.local.set(local.index, value) as Code;
  /** The address `bytes` after the one in `base`. */
  offset = (base: Local, bytes: number): Code =>
    bytes === 0 ? this.get(base) : this.op("i32.add", this.get(base), this.i32(bytes));
  /** `local += amount`, for an i32 local and a constant. */
  increment = (local: Local, amount: number): Code => this.addTo(local, this.i32(amount));
  /** `local += amount`, for an i32 local. */
  addTo = (local: Local, amount: Code): Code => this.set(local, this.op("i32.add", this.get(local), amount));
  select = (condition: Code, a: Code, b: Code): Code => this.#module.select(condition, a, b) as Code;
  block = (body: readonly Code[]): Code => this.#module.block(null, [...body]) as Code;
  call = (name: string, operands: readonly Code[], result?: ValueType): Code =>
    this.#module.call(name, [...operands], typeOf(result)) as Code;
  zeroFill = (address: Code, bytes: Code): Code => this.#module.memory.fill(address, this.i32(0), bytes) as Code;

  if(condition: Code, then: readonly Code[], otherwise?: readonly Code[]): Code {
    return this.#module.if(condition, this.block(then), otherwise && this.block(otherwise)) as Code;
  }

  /** Runs `body`, and again for as long as `again` holds. */
  doWhile(body: readonly Code[], again: Code): Code {
    const label = `loop${this.#labels++}`;
    return this.#module.loop(label, this.block([...body, this.#module.br(label, again) as Code])) as Code;
  }

  /** An endless loop. `exitIf(condition)` returns a branch out of it. */
  forever(body: (exitIf: (condition: Code) => Code) => readonly Code[]): Code {
    return this.escapable((exitIf) => [this.doWhile(body(exitIf), this.i32(1))]);
  }

  while(condition: () => Code, body: readonly Code[]): Code {
    return this.if(condition(), [this.doWhile(body, condition())]);
  }

  /** A block with an early exit. `exitIf(condition)` returns a branch to the end of the block. */
  escapable(body: (exitIf: (condition: Code) => Code) => readonly Code[]): Code {
    const label = `exit${this.#labels++}`;
    return this.#module.block(label, [...body((condition) => this.#module.br(label, condition) as Code)]) as Code;
  }

  /** Adds a function of `count` i32 parameters that returns nothing. */
  define(name: string, count: number, body: FunctionBody): void {
    this.defineTyped(name, new Array(count).fill("i32"), undefined, body);
  }

  /** Adds a function. If it has a `result`, that is the last of what `body` gives. */
  defineTyped(name: string, takes: readonly ValueType[], result: ValueType | undefined, body: FunctionBody): void {
    const types: ValueType[] = [];
    const parameters = takes.map((type, index): Local => ({ index, type }));
    const statements = body(parameters, (type) => ({ index: takes.length + types.push(type) - 1, type }));
    const signature = binaryen.createType(takes.map(typeOf));
    const code = this.#module.block(null, [...statements], typeOf(result));
    this.#module.addFunction(name, signature, typeOf(result), types.map(typeOf), code);
    this.#locals += types.length;
    this.#maxLocals = Math.max(this.#maxLocals, takes.length + types.length);
  }

  /** Imports `env.name`, a function like those of `define`, unless that is done already. */
  importFunction(name: string, count: number): void {
    if (this.has(name)) return;
    const signature = binaryen.createType(Array.from({ length: count }, () => binaryen.i32));
    this.#module.addFunctionImport(name, "env", name, signature, binaryen.none);
  }

  has(name: string): boolean {
    return this.#module.getFunction(name) !== 0;
  }

  export(name: string, as: string): void {
    this.#module.addFunctionExport(name, as);
  }

  addCustomSection(name: string, contents: Uint8Array): void {
    this.#module.addCustomSection(name, contents);
  }

  /** Calls a tile function, whose operands are i32. Only one that asks `choosesRelaxed` is worth replacing. */
  callTile(generate: TileGenerator, operands: readonly Code[]): Code {
    const before = this.#relaxedChoices;
    const name = generate(this);
    const isNew = !this.#table.some((tile) => tile.name === name);
    if (this.options.replaceableTiles && isNew && this.#relaxedChoices > before) this.#table.push({ name, generate });
    const slot = this.#table.findIndex((tile) => tile.name === name);
    if (slot < 0) return this.call(name, operands);
    const signature = binaryen.createType(operands.map(() => binaryen.i32));
    return this.#module.call_indirect(TILE_TABLE, this.i32(slot), [...operands], signature, binaryen.none) as Code;
  }

  /** The generator of each function in the table, in order. */
  get replaceableTiles(): TileGenerator[] {
    return this.#table.map(({ generate }) => generate);
  }

  /** Adds and exports the table that `callTile` calls through, if any call has used it. */
  exportTable(): void {
    if (this.#table.length === 0) return;
    this.#addTable(this.#table.map(({ name }) => name));
    this.#module.addTableExport(TILE_TABLE, TILE_TABLE);
  }

  /** Imports another module's table as `env.tiles`. Instantiating this one puts the functions `names` in it. */
  fillImportedTable(names: readonly string[]): void {
    this.#addTable(names);
    this.#module.addTableImport(TILE_TABLE, "env", TILE_TABLE);
  }

  #addTable(names: readonly string[]): void {
    this.#module.addTable(TILE_TABLE, names.length, names.length);
    this.#module.addActiveElementSegment(TILE_TABLE, TILE_TABLE, [...names], this.i32(0));
  }

  /** Makes the module smaller, and its text readable. It takes several times as long as building it did. */
  shrink(): void {
    runPhases(this.shrinkPhases());
  }

  *shrinkPhases(): Phases<void> {
    if (this.#locals > MAX_LOCALS_SHRUNK) return;
    for (const pass of SHRINKING_PASSES) {
      if (pass === "coalesce-locals" && this.#maxLocals > MAX_LOCALS_COALESCED) continue;
      this.#module.runPasses([pass]);
      yield;
    }
  }

  binary(): Uint8Array<ArrayBuffer> {
    return this.#module.emitBinary() as Uint8Array<ArrayBuffer>;
  }

  text(): string {
    return this.#module.emitText();
  }

  /** Binaryen's memory is not garbage-collected. */
  dispose(): void {
    this.#module.dispose();
  }
}
