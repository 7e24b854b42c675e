// What the worker has told this process on its command line.

interface Setup {
  code: string; // the URL of the folder that holds each revision's folder
  host: string | null; // the URL of the module whose members every runtime gets
  depth: number; // these two limit a value
  bytes: number;
}

export const setup: Setup = JSON.parse(Deno.args[0]);
export const socketPath = Deno.args[1];
