// JSON with no silent change: what would not come back as it went in is refused.

import { Fault } from "./fault.ts";
import { setup } from "./setup.ts";

const LONG_INTEGER = /\d{16}/;
const INTEGER = /^-?\d{16,}$/;
const MOST_DIGITS = 4000; // that Python reads

class Misfit {
  place = "";
  constructor(readonly found: string) {}
}
const TOO_DEEP = Symbol();

export function parse(text: string): any {
  return LONG_INTEGER.test(text) ? JSON.parse(text, keepingIntegers as any) : JSON.parse(text);
}

function keepingIntegers(_key: string, value: unknown, { source = "" }: { source?: string }): unknown {
  return typeof value === "number" && INTEGER.test(source) && String(value) !== source ? BigInt(source) : value;
}

/** Throws a Fault: `code` if it is not data, or value-too-large. */
export function stringify(value: unknown, what: string, code = "output-not-data", room = 0): string {
  let json;
  try {
    json = write(value, setup.depth + room);
  } catch (error) {
    if (error === TOO_DEEP) {
      const cause = `contains itself or is nested more than ${setup.depth} deep`;
      throw refusal("value-too-large", `${what} ${cause}. Flatten it, or raise CTRLFLOW_MAX_VALUE_DEPTH.`);
    }
    if (!(error instanceof Misfit)) throw error;
    throw refusal(
      code,
      `${what} is not JSON data: there is ${error.found} at ${error.place || "the top"}. ` +
        "Use only objects, arrays, strings, finite numbers, booleans and null.",
    );
  }
  // Twice, so that the worker counts the bytes of any value that is near the limit.
  if (json.length > 2 * setup.bytes) {
    throw refusal(
      "value-too-large",
      `${what} is over ${setup.bytes.toLocaleString("en")} bytes as JSON, which is the limit. ` +
        "Keep the data elsewhere and pass its address, or raise CTRLFLOW_MAX_VALUE_BYTES.",
    );
  }
  return json;
}

/** Any text, even if a part of it is lost. */
export function quoted(text: unknown): string {
  return JSON.stringify(String(text).slice(0, 100_000).toWellFormed());
}

export function refusal(code: string, message: string): Fault {
  return new Fault(code, message, { retryable: false });
}

function write(value: any, depth: number): string {
  switch (typeof value) {
    case "undefined":
      return "null";
    case "boolean":
      return String(value);
    case "string":
      if (!value.isWellFormed()) throw new Misfit("a string with half of a surrogate pair");
      return JSON.stringify(value);
    case "number":
      if (!Number.isFinite(value)) throw new Misfit(String(value));
      return String(value);
    case "bigint":
      if (String(value).length > MOST_DIGITS) throw new Misfit(`a BigInt of over ${MOST_DIGITS} digits`);
      return String(value);
    case "object":
      return value === null ? "null" : writeObject(value, depth);
    default:
      throw new Misfit(`a ${typeof value}`);
  }
}

function writeObject(value: any, depth: number): string {
  if (value instanceof Date && Number.isNaN(value.getTime())) throw new Misfit("an invalid Date");
  if (typeof value.toJSON === "function") {
    value = value.toJSON();
    if (typeof value !== "object" || value === null) return write(value, depth);
  }
  if (depth === 0) throw TOO_DEEP;
  const kind = Object.prototype.toString.call(value).slice("[object ".length, -1);
  if (kind !== "Array" && kind !== "Object") {
    throw new Misfit(kind === "Promise" ? "a Promise, which lacks an await," : `an object of the class ${kind}`);
  }
  const members: string[] = [];
  let key: string | number = 0;
  try {
    if (kind === "Array") {
      for (key = 0; key < value.length; key++) members.push(write(value[key], depth - 1));
      return `[${members.join(",")}]`;
    }
    for (key of Object.keys(value)) {
      const member = value[key];
      if (member !== undefined) members.push(`${write(key, 0)}:${write(member, depth - 1)}`);
    }
    return `{${members.join(",")}}`;
  } catch (error) {
    if (error instanceof Misfit) error.place = `[${JSON.stringify(key)}]${error.place}`;
    throw error;
  }
}
