import { create, type DescMessage, type Message, mergeFromBinary } from "@bufbuild/protobuf";
import { BinaryReader, WireType } from "@bufbuild/protobuf/wire";
import { checkLimit, LIMITS } from "../../compiler/ir/limits.ts";
import { fail } from "../../compiler/ir/location.ts";
import type { RandomAccess } from "../bytes/random-access.ts";
import { type ModelProto, ModelProtoSchema, TensorProtoSchema } from "../schemas/onnx/onnx_pb.ts";

// Parses an ONNX file. It walks the messages that lead to tensors itself, and leaves every other field to the protobuf
// library. That way an error has a byte offset, the whole file is never in memory, and no weight becomes a plain array.

const WALKED = /^(?:Graph|Node|Attribute|Function|Tensor|SparseTensor)Proto$/;
const ELEMENT_LISTS = /^(?:float|double|int32|int64|uint64)Data$/;
// A tag and a varint.
const MAX_HEADER_BYTES = 15;
// A message of up to this size is read at once, and not field by field.
const SMALL_MESSAGE = 2 ** 14;

/** The element lists (`floatData` and so on) of each TensorProto, which `readModel` leaves encoded. */
export const encodedLists = new WeakMap<Message, Partial<Record<string, Uint8Array[]>>>();

interface Field {
  readonly number: number;
  readonly delimited: boolean;
  /** Where its value begins and ends. */
  readonly begin: number;
  readonly end: number;
}

function fieldAt(source: RandomAccess, at: number, limit: number): Field {
  const reader = new BinaryReader(source.subarray(at, Math.min(at + MAX_HEADER_BYTES, limit)));
  const [number, type] = reader.tag();
  if (type === WireType.LengthDelimited) {
    const length = Number(reader.uint64());
    return { number, delimited: true, begin: at + reader.pos, end: at + reader.pos + length };
  }
  const begin = at + reader.pos;
  reader.skip(type, number);
  return { number, delimited: false, begin, end: at + reader.pos };
}

function buffered(source: RandomAccess, begin: number, end: number): RandomAccess {
  const bytes = source.subarray(begin, end);
  return { length: source.length, subarray: (from, to) => bytes.subarray(from - begin, to - begin) };
}

/** Parses `file`. `name` names it in errors. The bytes of tensors may be views of `file`. */
export function readModel(file: RandomAccess, name: string): ModelProto {
  const damaged = (at: number, fault: string): never =>
    fail("invalid-file", `${name} is cut off, corrupted, or no ONNX model: at byte ${at}, ${fault}.`);

  function decoding<T>(schema: DescMessage, at: number, f: () => T): T {
    try {
      return f();
    } catch (error) {
      return damaged(at, `a field of a ${schema.name} cannot be read (${(error as Error).message})`);
    }
  }

  function read(schema: DescMessage, source: RandomAccess, begin: number, limit: number, depth: number): Message {
    checkLimit(depth, LIMITS.nesting, () => `At byte ${begin}, ${name} nests its messages ${depth} deep`);
    const message = create(schema) as Message & Record<string, unknown>;
    const lists: Partial<Record<string, Uint8Array[]>> = {};
    if (schema === TensorProtoSchema) encodedLists.set(message, lists);
    for (let at = begin; at < limit; ) {
      const found = decoding(schema, at, () => fieldAt(source, at, limit));
      const field = schema.fields.find(({ number }) => number === found.number);
      if (found.end > limit) {
        const what = `the ${field?.name ?? `field ${found.number}`} of a ${schema.name}`;
        const whole = limit === file.length ? "the file" : "that message";
        damaged(at, `${what} runs on to byte ${found.end}, but ${whole} ends at byte ${limit}`);
      }
      const key = field?.localName ?? "";
      if (field?.message && WALKED.test(field.message.name)) {
        if (!found.delimited) damaged(at, `the ${field.name} of a ${schema.name} is not a message`);
        const part = found.end - found.begin > SMALL_MESSAGE ? source : buffered(source, found.begin, found.end);
        const child = read(field.message, part, found.begin, found.end, depth + 1);
        if (field.fieldKind === "list") (message[key] as Message[]).push(child);
        else message[key] = child;
      } else if (key === "rawData") message[key] = source.subarray(found.begin, found.end);
      else if (ELEMENT_LISTS.test(key)) {
        lists[key] ??= [];
        lists[key].push(source.subarray(found.begin, found.end));
      } else if (field) {
        // A copy, since a view would keep the whole file alive.
        const bytes = new Uint8Array(source.subarray(at, found.end));
        decoding(schema, at, () => mergeFromBinary(schema, message, bytes, { readUnknownFields: false }));
      }
      at = found.end;
    }
    return message;
  }

  return read(ModelProtoSchema, file, 0, file.length, 0) as ModelProto;
}
