import { existsSync, mkdirSync, renameSync, rmSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { progressBar } from "../mnist/progress.ts";

const FILES = ["config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors"];

async function* withProgress(label: string, { body, headers }: Response): AsyncGenerator<Uint8Array> {
  // The length of a compressed response is not that of the file.
  const total = headers.has("content-encoding") ? 0 : Number(headers.get("content-length"));
  const show = total > 1e6 ? progressBar(label, total) : undefined;
  let done = 0;
  for await (const chunk of body ?? []) {
    done += chunk.length;
    show?.(done, () => `${Math.round(done / 1e6)} MB`);
    yield chunk;
  }
}

/**
 * Downloads the files of the model `name` that are missing from `folder`. A file gets its final name only when it is
 * complete.
 */
export async function download(name: string, folder: string): Promise<void> {
  const hub = process.env.HF_ENDPOINT ?? "https://huggingface.co";
  for (const file of FILES.filter((file) => !existsSync(join(folder, file)))) {
    const url = `${hub}/${name}/resolve/main/${file}`;
    const partial = join(folder, `${file}.partial-${process.pid}`);
    try {
      const response = await fetch(url);
      if (!response.ok) throw new Error(`the server answered ${response.status}`);
      mkdirSync(folder, { recursive: true });
      await writeFile(partial, withProgress(file, response));
      renameSync(partial, join(folder, file));
    } catch (error) {
      rmSync(partial, { force: true });
      throw new Error(`Could not download ${url}: ${(error as Error).message}.`, { cause: error });
    }
  }
}
