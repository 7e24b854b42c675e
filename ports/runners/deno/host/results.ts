// How a function ended, as it crosses between Deno and a worker. ../results.py is the other side.

import { fileURLToPath } from "node:url";
import { Fault, type FaultOptions } from "./fault.ts";
import { quoted, stringify } from "./json.ts";
import { setup } from "./setup.ts";

export interface Result {
  value?: unknown;
  fault?: FaultOptions & { code: string; message: string };
  error?: { name: string; message: string; stack: string };
}

const OUR_FOLDER = new URL(".", import.meta.url).href;
const NOT_THE_USERS = /^\s+at (.*[ (])?(ext|node):/;
const REVISIONS = [setup.code, fileURLToPath(setup.code)].map((folder) => RegExp.escape(folder));
const IN_A_REVISION = new RegExp(`(?:${REVISIONS.join("|")})/[^/\\s]+/([^\\s:?]*)(?:\\?again=\\d+)?`, "g");
// What ../linking.py puts in the place of an import that leads nowhere.
const ABSENT = /The requested module 'data:text\/javascript,throw Error\('(.*?)'\)' does not provide an export named '.*?'/g;
const MOST_CAUSES = 5;

export function returned(value: unknown, what: string): string {
  if (value instanceof Fault) throw value;
  return `{"value":${stringify(value, `The result of ${what}`)}}`;
}

/** Never throws, whatever the error's own getters do. */
export function raised(error: unknown): string {
  try {
    return error instanceof Fault ? asFault(error) : asError(error);
  } catch (misfit) {
    return misfit instanceof Fault ? asFault(misfit) : asError(new Error("What was thrown cannot be read"));
  }
}

export function unwrap({ value, fault, error }: Result): unknown {
  if (fault) throw new Fault(fault.code, fault.message, fault);
  if (error) throw Object.assign(new Error(error.message), { name: error.name, stack: error.stack });
  return value;
}

export function stackOf(error: unknown, causes = MOST_CAUSES): string {
  if (!(error instanceof Error)) return `Thrown: ${Deno.inspect(error)}\n`;
  const lines = String(error.stack ?? error).split("\n");
  const own = lines.filter((line) => !line.includes(OUR_FOLDER) && !NOT_THE_USERS.test(line)).join("\n");
  const cause = error.cause !== undefined && causes ? `Caused by: ${stackOf(error.cause, causes - 1)}` : "";
  return `${inUsersTerms(own).trimEnd()}\n${cause}`;
}

function asFault({ code, message, retryable, data, retryAfterMs }: Fault): string {
  const told = `"code":${quoted(code)},"message":${quoted(message)},"retryable":${Boolean(retryable)}`;
  const asked = Number.isFinite(retryAfterMs) ? retryAfterMs : null;
  return `{"fault":{${told},"data":${stringify(data, `The data of the fault ${code}`)},"retryAfterMs":${asked}}}`;
}

function asError(error: unknown): string {
  const [name, message] = error instanceof Error
    ? [error.name === "Error" ? error.constructor.name || "Error" : error.name, String(error.message)]
    : ["Error", typeof error === "string" ? error : Deno.inspect(error)];
  const told = `"name":${quoted(name)},"message":${quoted(inUsersTerms(message))}`;
  return `{"error":{${told},"stack":${quoted(stackOf(error))}}}`;
}

function inUsersTerms(text: string): string {
  return text.replace(ABSENT, "$1").replace(IN_A_REVISION, (_, file) => {
    try {
      return decodeURIComponent(file);
    } catch {
      return file;
    }
  });
}
