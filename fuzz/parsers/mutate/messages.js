import { clone, create, fromBinary, ScalarType, toBinary } from "@bufbuild/protobuf";
import { reflect } from "@bufbuild/protobuf/reflect";
import { withoutRuns } from "../shrink.js";
import { EDGES, mutateBytes } from "./bytes.js";
import { changeList, mutateText } from "./text.js";

// Changes to the fields of a protobuf message, after which it still decodes.

const { BOOL, BYTES, STRING, FLOAT, DOUBLE, INT64, SINT64, SFIXED64, UINT64, FIXED64, UINT32, FIXED32 } = ScalarType;
const ODD_FLOATS = [0, -1, 0.5, 1, 3, 1e-30, 1e9, Number.NaN, Number.POSITIVE_INFINITY];
const ODD_NAMES = ["", "missing", "__proto__", "constructor", "a:9", "^a", "../a", "a b\n"];

const valuesOf = (message, field) =>
  field.fieldKind === "list" || field.fieldKind === "map" ? [...message.get(field).values()] : [message.get(field)];

/** Every `[message, field]` that is set, at any depth. */
function fieldsIn(message, found = []) {
  for (const field of message.fields) {
    if (!message.isSet(field)) continue;
    found.push([message, field]);
    if (field.message) for (const child of valuesOf(message, field)) fieldsIn(child, found);
  }
  return found;
}

function changeInteger(scalar, old, choices) {
  const near = choices.pick([BigInt(old) + 1n, BigInt(old) - 1n, -BigInt(old), BigInt(choices.below(14) - 3)]);
  const value = choices.chance(0.7) ? near : choices.pick(EDGES);
  if ([INT64, SINT64, SFIXED64].includes(scalar)) return BigInt.asIntN(64, value);
  if ([UINT64, FIXED64].includes(scalar)) return BigInt.asUintN(64, value);
  return Number([UINT32, FIXED32].includes(scalar) ? BigInt.asUintN(32, value) : BigInt.asIntN(32, value));
}

/** Bytes mostly hold a tensor, so mostly one element changes and their length stays. */
function changeBytes(old, choices) {
  if (old.length < 4 || choices.chance(0.3)) return mutateBytes(old, choices);
  const bytes = Buffer.from(old);
  const at = 4 * choices.below(bytes.length >> 2);
  if (at + 8 > bytes.length || choices.chance(0.5))
    bytes.writeInt32LE(changeInteger(0, bytes.readInt32LE(at), choices), at);
  else bytes.writeBigInt64LE(changeInteger(INT64, bytes.readBigInt64LE(at), choices), at);
  return bytes;
}

/** Another name of the same message gives cycles and wrong operands. */
function changeString(field, old, { choices, fields, words }) {
  if (words[field.localName] && choices.chance(0.7)) return choices.pick(words[field.localName]);
  if (choices.chance(0.15)) return choices.pick(ODD_NAMES);
  if (choices.chance(0.15)) return mutateText(old, choices);
  const akin = fields.filter(([, other]) => (choices.chance(0.8) ? other === field : other.scalar === STRING));
  return akin.length === 0 ? "a" : choices.pick(valuesOf(...choices.pick(akin)));
}

function otherValue(field, old, context) {
  const { choices, fields } = context;
  if (field.message) {
    const akin = fields.filter(([, other]) => other.message === field.message);
    const like = akin.length > 0 && choices.chance(0.7) && choices.pick(valuesOf(...choices.pick(akin)));
    return reflect(field.message, like ? clone(field.message, like.message) : create(field.message));
  }
  if (field.enum) return choices.pick(field.enum.values).number;
  if (field.scalar === BOOL) return !old;
  if (field.scalar === STRING) return changeString(field, old ?? "", context);
  if (field.scalar === BYTES) return changeBytes(old ?? Buffer.alloc(0), choices);
  if (field.scalar === FLOAT || field.scalar === DOUBLE) return choices.pick(ODD_FLOATS);
  return changeInteger(field.scalar, old ?? 0, choices);
}

function changeField(message, field, context) {
  const { choices } = context;
  if (choices.chance(0.12)) return message.clear(field);
  const value = message.get(field);
  if (field.fieldKind === "map") {
    const key = choices.pick([...value.keys()]);
    if (key === undefined || choices.chance(0.5)) return value.delete(key);
    return value.set(key, otherValue(field, value.get(key), context));
  }
  if (field.fieldKind !== "list") return message.set(field, otherValue(field, value, context));
  const items = [...value];
  const at = choices.below(items.length + 0.2);
  const changed = choices.chance(0.4)
    ? changeList(items, choices)
    : items.toSpliced(at, 1, otherValue(field, items[at], context));
  value.clear();
  for (const item of changed) value.add(item);
}

/** The bytes of a message with a few fields changed. `words` lists likely strings by the name of their field. */
export function mutateMessage(schema, bytes, choices, words = {}) {
  if (choices.chance(0.05)) return mutateBytes(bytes, choices);
  const root = choices.repeat(reflect(schema, fromBinary(schema, bytes)), (current) => {
    const fields = fieldsIn(current);
    // A kind of field is picked first, so that the rare kinds get their turn.
    const kind = choices.chance(0.5) && choices.pick([...new Set(fields.map(([, field]) => field))]);
    const [message = current, field] = choices.pick(fields.filter(([, field]) => !kind || field === kind)) ?? [];
    changeField(message, field && choices.chance(0.9) ? field : choices.pick(message.fields), {
      choices,
      fields,
      words,
    });
    return current;
  });
  return toBinary(schema, root.message);
}

/** The `simpler` of a parser whose `file` is a message: it drops entries of its lists of messages. */
export const messageSimplifier = (file, schema) =>
  function* (input) {
    let root;
    try {
      root = reflect(schema, fromBinary(schema, input[file]));
    } catch {
      return;
    }
    for (const [{ message }, { listKind, localName }] of fieldsIn(root)) {
      if (listKind !== "message") continue;
      const all = message[localName];
      for (message[localName] of withoutRuns(all)) yield { ...input, [file]: toBinary(schema, root.message) };
      message[localName] = all;
    }
  };
