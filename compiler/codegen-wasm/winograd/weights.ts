import { range } from "../../ir/types.ts";
import type { Expr } from "../../loops/expr.ts";
import type { Code, Local } from "../binaryen/builder.ts";
import type { WasmEmitter } from "../emitter.ts";
import { emitLoop } from "../loops.ts";
import { TILE } from "../product/tiles.ts";
import { FeatureFloor, floorsAddress } from "./floors.ts";
import { TAPS } from "./forms.ts";
import type { WinogradSchedule } from "./schedule.ts";

/**
 * Transforms the weights, in float64 so that each is rounded once. Each point of a tile gets its panels at `packed`,
 * and the guard its floors.
 */
export function emitWinogradWeights(e: WasmEmitter, schedule: WinogradSchedule, packed: Expr): void {
  const { w, k } = e;
  const { form, axes, channels, features, weights, pointBytes, packedBytes } = schedule;
  const weightAt = (row: number, column: number): Local => {
    const weight = e.local("f64");
    const read = (): void => e.push(w.set(weight, w.op("f64.promote", e.scalar(weights))));
    const inRow = (): void => e.withCounter(axes[1].tap, k.constant("i32", column), 0, read);
    e.push(...e.nested(() => e.withCounter(axes[0].tap, k.constant("i32", row), 0, inRow), true));
    return weight;
  };
  const transformed = (taps: readonly Local[]): Local[] =>
    form.weights.map((factors) => {
      const sum = e.local("f64");
      const term = (factor: number, i: number): Code[] =>
        factor === 0 ? [] : [w.op("f64.mul", w.op("f64.const", factor), w.get(taps[i]))];
      e.push(
        w.set(
          sum,
          factors.flatMap(term).reduce((a, b) => w.op("f64.add", a, b)),
        ),
      );
      return sum;
    });

  e.push(w.zeroFill(e.scalar(packed), w.i32(packedBytes)));
  emitLoop(e, features, [1], (feature) => {
    const floor = new FeatureFloor(e);
    emitLoop(e, channels, [1], (channel) => {
      const lane = k.binary("rem", feature, TILE.columns);
      const position = k.add(k.mul(k.sub(feature, lane), channels.extent), k.add(k.mul(channel, TILE.columns), lane));
      const address = e.value(k.add(packed, k.shl(position, 2)));
      const taps = range(0, TAPS).map((column) => range(0, TAPS).map((row) => weightAt(row, column)));
      floor.addChannel(taps.flat());
      const columns = taps.map(transformed);
      const points = form.weights.flatMap((_, row) => transformed(columns.map((column) => column[row])));
      e.push(
        ...points.map((point, i) =>
          w.access("f32.store", address.get(0), i * pointBytes, w.op("f32.demote", w.get(point))),
        ),
      );
    });
    floor.store(k.add(floorsAddress(e, schedule, packed), k.shl(feature, 2)));
  });
}
