import type { Box, Values } from "./picture.ts";

type Point = readonly [x: number, y: number];

// The detector outputs, for each pixel, the probability that it lies in the core of a line of text.
const PIXEL_THRESHOLD = 0.3;
const REGION_THRESHOLD = 0.6;
const MIN_SIDE = 3;
// It was trained on shrunken boxes, so each box is grown again by a multiple of its area divided by its perimeter.
const GROWTH = 1.6;

/** Finds the connected regions of pixels above `PIXEL_THRESHOLD` whose mean is above `REGION_THRESHOLD`. */
function regionsOf({ shape: [, , height, width], data }: Values): Point[][] {
  const unvisited = Uint8Array.from(data, (probability) => Number(probability > PIXEL_THRESHOLD));
  const regions: Point[][] = [];
  for (let seed = unvisited.indexOf(1); seed >= 0; seed = unvisited.indexOf(1, seed)) {
    const region: Point[] = [];
    const visit = (x: number, y: number): void => {
      if (x < 0 || x >= width || y < 0 || y >= height || !unvisited[y * width + x]) return;
      unvisited[y * width + x] = 0;
      region.push([x, y]);
    };
    visit(seed % width, Math.floor(seed / width));
    for (const [x, y] of region) {
      visit(x - 1, y);
      visit(x + 1, y);
      visit(x, y - 1);
      visit(x, y + 1);
    }
    const total = region.reduce((sum, [x, y]) => sum + data[y * width + x], 0);
    if (total > REGION_THRESHOLD * region.length) regions.push(region);
  }
  return regions;
}

/** Projects `points` onto a direction, and returns the middle and the length of the projection. */
function extent(points: readonly Point[], dx: number, dy: number): number[] {
  let low = Infinity;
  let high = -Infinity;
  for (const [x, y] of points) {
    low = Math.min(low, x * dx + y * dy);
    high = Math.max(high, x * dx + y * dy);
  }
  return [(low + high) / 2, high - low + 1];
}

/** Returns the smallest rotated box around `points`, trying each angle in steps of one degree. */
function tightestBox(points: readonly Point[]): Box {
  const boxes = Array.from({ length: 90 }, (_, degrees) => {
    const angle = ((degrees - 45) * Math.PI) / 180;
    const cos = Math.cos(angle);
    const sin = Math.sin(angle);
    const [along, width] = extent(points, cos, sin);
    const [across, height] = extent(points, -sin, cos);
    return { x: along * cos - across * sin, y: along * sin + across * cos, width, height, angle };
  });
  return boxes.reduce((best, box) => (box.width * box.height < best.width * best.height ? box : best));
}

function grown(box: Box): Box {
  const margins = (GROWTH * box.width * box.height) / (box.width + box.height);
  const width = box.width + margins;
  const height = box.height + margins;
  const isSideways = height > 1.5 * width;
  return isSideways
    ? { ...box, width: height, height: width, angle: box.angle + Math.PI / 2 }
    : { ...box, width, height };
}

/** Returns the lines of text in the detector's map of a picture of `width` by `height`, in reading order. */
export function boxesOf(map: Values, width: number, height: number): Box[] {
  const scaleX = width / map.shape[3];
  const scaleY = height / map.shape[2];
  const onOneLine = (a: Box, b: Box): boolean => Math.abs(a.y - b.y) < Math.min(a.height, b.height) / 2;
  return regionsOf(map)
    .map((region) => tightestBox(region.map(([x, y]) => [(x + 0.5) * scaleX, (y + 0.5) * scaleY])))
    .filter((box) => Math.min(box.width, box.height) >= MIN_SIDE)
    .map(grown)
    .sort((a, b) => (onOneLine(a, b) ? a.x - b.x : a.y - b.y));
}
