/// <reference path="../ctrlflow.d.ts" />
// Serves a worker's calls, many at once, until the worker is gone.

import process from "node:process";
import { Call, calls } from "./call.ts";
import { stackOf } from "./results.ts";
import { listen, send } from "./wire.ts";

const exit = Deno.exit;

// One step's mistake must not end the process that the others share.
Deno.exit = process.exit = (status?: unknown) => {
  throw new Error(`The code tried to end its process, with the status ${status ?? 0}. Throw a Fault instead.`);
};
addEventListener("unhandledrejection", (event) => survive(event, event.reason));
addEventListener("error", (event) => survive(event, event.error));
// A step must not fail because nobody reads what it prints any more.
for (const name of ["debug", "error", "info", "log", "trace", "warn"] as const) {
  const print = console[name];
  console[name] = (...given: unknown[]) => {
    try {
      print(...given);
    } catch (error) {
      if (!(error instanceof Deno.errors.BrokenPipe)) throw error;
    }
  };
}
// A service manager signals every process at once, and the worker needs this one while it drains.
Deno.addSignalListener("SIGTERM", () => {});

try {
  await listen(([what, number, ...rest]) => {
    if (what === "call") new Call(number, rest[0], rest[1]).run(rest[2], rest[3]);
    else if (what === "reply") Call.answer(number, rest[0], rest[1]);
    else if (what === "callback") Call.callBack(number, rest[0], rest[1]);
    else if (what === "abort") calls.get(number)?.abort();
    else send("pong", 0);
  });
} finally {
  exit(1);
}

function survive(event: Event, error: unknown): void {
  event.preventDefault();
  console.error(`A step left an error that nothing catches. ${stackOf(error)}`);
}
