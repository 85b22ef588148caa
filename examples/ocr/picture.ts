import { readFileSync } from "node:fs";
import { PNG } from "pngjs";

/** Rows of RGBA bytes. */
export interface Picture {
  readonly width: number;
  readonly height: number;
  readonly data: Uint8Array;
}

/** A rectangle around `(x, y)`, turned clockwise by `angle` radians. */
export interface Box {
  readonly x: number;
  readonly y: number;
  readonly width: number;
  readonly height: number;
  readonly angle: number;
}

/** A tensor, as an artefact takes and returns it. */
export interface Values {
  readonly shape: readonly number[];
  readonly data: Float32Array;
}

export const readPicture = (path: string): Picture => PNG.sync.read(readFileSync(path));

const clamp = (value: number, size: number): number => Math.min(Math.max(value, 0), size - 1);

/** Returns one colour channel of a pixel, composited over white, from 0 to 1. */
function levelAt({ width, height, data }: Picture, column: number, row: number, colour: number): number {
  const at = 4 * (clamp(row, height) * width + clamp(column, width));
  return 1 - (1 - data[at + colour] / 255) * (data[at + 3] / 255);
}

/** Interpolates `levelAt` bilinearly. */
function levelBetween(picture: Picture, x: number, y: number, colour: number): number {
  const left = Math.floor(x);
  const top = Math.floor(y);
  const inRow = (row: number): number =>
    levelAt(picture, left, row, colour) * (left + 1 - x) + levelAt(picture, left + 1, row, colour) * (x - left);
  return inRow(top) * (top + 1 - y) + inRow(top + 1) * (y - top);
}

/**
 * Crops `box` into the models' input format: upright, `height` by `width`, in blue, green and red planes from -1 to 1,
 * with rows padded to `stride`.
 */
export function crop(picture: Picture, box: Box, height: number, width: number, stride = width): Values {
  const data = new Float32Array(3 * height * stride);
  const cos = Math.cos(box.angle);
  const sin = Math.sin(box.angle);
  for (let row = 0; row < height; row++) {
    for (let column = 0; column < width; column++) {
      const along = ((column + 0.5) / width - 0.5) * box.width;
      const across = ((row + 0.5) / height - 0.5) * box.height;
      const x = box.x + along * cos - across * sin - 0.5;
      const y = box.y + along * sin + across * cos - 0.5;
      for (let plane = 0; plane < 3; plane++) {
        data[(plane * height + row) * stride + column] = 2 * levelBetween(picture, x, y, 2 - plane) - 1;
      }
    }
  }
  return { shape: [1, 3, height, stride], data };
}
