import { boxesOf } from "./boxes.ts";
import { type Box, crop, type Picture, type Values } from "./picture.ts";

export type Model = (image: Values) => Values;

export interface Reader {
  readonly detect: Model;
  readonly classify: Model;
  readonly recognize: Model;
  /** What each class of the recogniser stands for. The first is the blank. */
  readonly alphabet: readonly string[];
}

const LONGEST_SIDE = 960;
const LINE_HEIGHT = 48;
const CLASSIFIER_WIDTH = 192;
const SURELY_UPSIDE_DOWN = 0.9;

function findLines({ detect }: Reader, picture: Picture): Box[] {
  const { width, height } = picture;
  const scale = Math.min(1, LONGEST_SIDE / Math.max(width, height));
  // The detector halves its input five times.
  const [rows, columns] = [height, width].map((size) => 32 * Math.ceil((size * scale) / 32));
  const whole = { x: width / 2, y: height / 2, width, height, angle: 0 };
  return boxesOf(detect(crop(picture, whole, rows, columns)), width, height);
}

const lineWidth = (box: Box): number => Math.ceil((LINE_HEIGHT * box.width) / box.height);

function upright({ classify }: Reader, picture: Picture, box: Box): Box {
  const image = crop(picture, box, LINE_HEIGHT, Math.min(lineWidth(box), CLASSIFIER_WIDTH), CLASSIFIER_WIDTH);
  return classify(image).data[1] > SURELY_UPSIDE_DOWN ? { ...box, angle: box.angle + Math.PI } : box;
}

/** Greedy CTC decoding: the likeliest class of each step, without repeats or blanks. */
function decode({ shape: [, steps, classes], data }: Values, alphabet: readonly string[]): string {
  const likeliest = Array.from({ length: steps }, (_, step) => {
    const probabilities = data.subarray(step * classes, (step + 1) * classes);
    return probabilities.indexOf(Math.max(...probabilities));
  });
  return likeliest.map((kind, step) => (kind === likeliest[step - 1] ? "" : alphabet[kind])).join("");
}

/** The lines of text in `picture`, from the top down. */
export const readText = (reader: Reader, picture: Picture): string[] =>
  findLines(reader, picture)
    .map((box) => crop(picture, upright(reader, picture, box), LINE_HEIGHT, lineWidth(box)))
    .map((line) => decode(reader.recognize(line), reader.alphabet).trim())
    .filter((text) => text !== "");
