// What `tracefuse compile` has made of the model. Nothing of tracefuse's library is loaded.

import { pathToFileURL } from "node:url";

export async function open(_file, { artefact }) {
  const { load } = await import(pathToFileURL(artefact).href);
  return load();
}

export const tensor = (array) => array;
export const read = (array) => array;
export function free() {}
