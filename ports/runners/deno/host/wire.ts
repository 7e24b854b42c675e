// Messages to and from the worker: a JSON array on each line.

import { parse } from "./json.ts";
import { socketPath } from "./setup.ts";
import { beginSlice, nextSlice, sliceIsSpent } from "./slices.ts";

const HOPS_TO_A_STEP = 4; // promises between a reply and the code that awaits it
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
    beginSlice();
    for (const line of lines) {
      const message = parse(line);
      while (sliceIsSpent()) await nextSlice();
      hear(message);
      // Lets the code that waited for this go on, so that its time counts before the next is heard.
      if (message[0] === "reply") for (let hop = 0; hop < HOPS_TO_A_STEP; hop++) await null;
    }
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
