// Messages to and from the worker: a JSON array on each line.

import { parse } from "./json.ts";
import { socketPath } from "./setup.ts";

const connection = await Deno.connect({ transport: "unix", path: socketPath });
const encoder = new TextEncoder();
let unsent: string[] = [];
let flushing = false;

/** The parts are JSON. What is sent while a write is under way goes in the next one. */
export function send(what: string, ...parts: (string | number)[]): void {
  unsent.push(`["${what}",${parts.join(",")}]\n`);
  if (!flushing) {
    flushing = true;
    queueMicrotask(flush);
  }
}

/** Until the worker is gone. */
export async function listen(hear: (message: any[]) => void): Promise<void> {
  const buffer = new Uint8Array(256 * 1024), decoder = new TextDecoder();
  let unended = "", size;
  while ((size = await connection.read(buffer)) !== null) {
    const lines = decoder.decode(buffer.subarray(0, size), { stream: true }).split("\n");
    lines[0] = unended + lines[0];
    unended = lines.pop()!;
    for (const line of lines) hear(parse(line));
  }
}

async function flush(): Promise<void> {
  while (unsent.length) {
    let bytes = encoder.encode(unsent.join(""));
    unsent = [];
    while (bytes.length) bytes = bytes.subarray(await connection.write(bytes));
  }
  flushing = false;
}
