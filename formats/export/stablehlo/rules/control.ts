import { type Hlo, type HloBuilder, scalarOf } from "../builder.ts";
import { i64s } from "../syntax.ts";
import { type Rules, rule } from "./rule.ts";

const INDEX = scalarOf("int32");

function loop(b: HloBuilder, state: Hlo[], continues: (state: Hlo[]) => Hlo[], next: (state: Hlo[]) => Hlo[]): Hlo[] {
  const condition = { parameters: state, body: continues };
  const body = { parameters: state, body: next };
  return b.emit("while", state, state, {}, [condition, body]);
}

const cornerOfRow = (b: HloBuilder, x: Hlo, row: Hlo): Hlo[] => [row, ...x.shape.slice(1).map(() => b.full(INDEX, 0))];

function takeRow(b: HloBuilder, x: Hlo, row: Hlo): Hlo {
  const shape = x.shape.with(0, 1);
  const operands = [x, ...cornerOfRow(b, x, row)];
  return b.reshape(b.op("dynamic_slice", operands, { ...x, shape }, { slice_sizes: i64s(shape) }), shape.slice(1));
}

const putRow = (b: HloBuilder, x: Hlo, values: Hlo, row: Hlo): Hlo =>
  b.op("dynamic_update_slice", [x, b.reshape(values, x.shape.with(0, 1)), ...cornerOfRow(b, x, row)], x);

type Scan = { constants: number; carries: number; length: number; reverse: boolean };

/** A counted loop whose state also holds the stacked results. */
const scan = rule<Scan>((b, inputs, { attributes, outputs, regions: [body], inline }) => {
  const { constants, carries, length, reverse } = attributes;
  const xs = inputs.slice(constants + carries);
  const first = [...inputs.slice(constants, constants + carries), ...outputs.slice(carries).map((y) => b.full(y, 0))];
  if (length === 0) return first;
  const step = ([trip, ...state]: Hlo[]): Hlo[] => {
    const row = reverse ? b.map("subtract", b.full(INDEX, length - 1), trip) : trip;
    const rows = xs.map((x) => takeRow(b, x, row));
    const results = inline(body, [...inputs.slice(0, constants), ...state.slice(0, carries), ...rows]);
    return [b.map("add", trip, 1), ...results.map((y, i) => (i < carries ? y : putRow(b, state[i], y, row)))];
  };
  return loop(b, [b.full(INDEX, 0), ...first], ([trip]) => [b.compare("LT", trip, length)], step).slice(1);
});

const call = rule((_, inputs, { regions: [body], inline }) => inline(body, inputs));

export const CONTROL: Rules = {
  scan,
  while: rule<{ constants: number }>((b, inputs, { attributes: { constants }, regions, inline }) => {
    const withConstants = (state: Hlo[]): Hlo[] => [...inputs.slice(0, constants), ...state];
    const continues = (state: Hlo[]): Hlo[] => inline(regions[0], withConstants(state));
    const next = (state: Hlo[]): Hlo[] => inline(regions[1], withConstants(state));
    return loop(b, inputs.slice(constants), continues, next);
  }),
  // StableHLO takes the last branch for any index out of range, even a negative one.
  cond: (b, [index, ...operands], { outputs, regions, inline }) => {
    const branches = regions.map((region) => ({ parameters: [], body: () => inline(region, operands) }));
    return b.emit("case", [b.map("maximum", index, 0)], outputs, {}, branches);
  },
  composite: call,
  custom_derivative: call,
  // Without the barrier, XLA would merge the recomputation with the forward pass, and keep those values in memory.
  checkpoint: rule<{ recomputes: boolean }>((b, inputs, context) => {
    const needsBarrier = context.attributes.recomputes && inputs.length > 0;
    return call(b, needsBarrier ? b.emit("optimization_barrier", inputs, inputs) : inputs, context);
  }),
  custom_linear: (b, _, { outputs }) => outputs.map((type) => b.full(type, 0)),
  stop_gradient: (_, [x]) => x,
  print_gradient: (_, [, x]) => x,
};
