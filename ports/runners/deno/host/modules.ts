// Finds a flow's functions, and the members that the host adds to their runtime.

import { refusal } from "./json.ts";
import { setup } from "./setup.ts";

export interface Address {
  url: string;
  file: string;
  export: string;
  dropsResult?: true;
  resources?: Record<string, string>; // an AI workflow's, each with its file
}

type Module = Record<string, any>;

interface Loading {
  module: Promise<Module>;
  failures: number;
  againAt: number;
}

// Deno frees no module, so one that keeps failing is tried less and less often.
const PAUSE_MS = 100;
const loadings = new Map<string, Loading>();
let hostMembers: Module | undefined;

export async function find(address: Address): Promise<(...given: unknown[]) => unknown> {
  const found = (await load(address.url))[address.export];
  if (typeof found === "function") return found;
  throw refusal(
    "code-not-found",
    found === undefined
      ? `${address.file} has no ${address.export}. Export a function of that name.`
      : `${address.file}#${address.export} is of type ${typeof found}, which cannot be called. ` +
        "Refer to a function of (runtime, input, config).",
  );
}

export async function membersFromHost(url: string): Promise<Module> {
  if (hostMembers) return hostMembers;
  const given = (await load(url)).default;
  if (typeof given !== "object" || given === null) {
    throw refusal(
      "runtime-capability-unavailable",
      `${setup.host}, which ts_host names, gives no members. End it with: export default { … }.`,
    );
  }
  const members: Module = {};
  for (let owner = given; owner && owner !== Object.prototype; owner = Object.getPrototypeOf(owner)) {
    for (const name of Object.getOwnPropertyNames(owner).filter((name) => name !== "constructor")) {
      members[name] = typeof given[name] === "function" ? given[name].bind(given) : given[name];
    }
  }
  return hostMembers = members;
}

function load(url: string): Promise<Module> {
  const last = loadings.get(url);
  if (last && performance.now() < last.againAt) return last.module;
  const failures = last?.failures ?? 0;
  const loading = { module: import(failures ? respelled(url, failures) : url), failures, againAt: Infinity };
  loading.module.catch(() => loading.againAt = performance.now() + PAUSE_MS * loading.failures++);
  loadings.set(url, loading);
  return loading.module;
}

/**
 * Deno remembers how a URL's import failed, also that of a file which this one imports. So the revision's
 * folder gets a new spelling: the bits of the count say which of its characters are percent-encoded.
 */
function respelled(url: string, count: number): string {
  const cache = `${setup.code}/`;
  if (!url.startsWith(cache)) return `${url}?again=${count}`;
  const [revision, ...path] = url.slice(cache.length).split("/");
  const folder = [...revision].map((letter, bit) =>
    Math.floor(count / 2 ** bit) % 2 ? `%${letter.charCodeAt(0).toString(16)}` : letter
  );
  return `${cache}${folder.join("")}/${path.join("/")}?again=${count}`;
}
