// The `runtime` that a flow's functions are given. ../ctrlflow.d.ts declares it for their authors.

import type { Ai, Runtime } from "ctrlflow";
import type { Call } from "./call.ts";
import { refusal } from "./json.ts";

export interface Surroundings {
  runId: string;
  path: string;
  attempt: number;
  idempotencyKey: string;
  scope: string;
  runStartedAt: number;
  now: number;
  fault: Runtime["fault"];
  state: Record<string, unknown>;
  roots?: Ai["roots"];
}

const NO_AI = new Proxy({} as Ai, {
  get() {
    throw refusal("runtime-capability-unavailable", "Only an AICtrlWorkflow has runtime.ai. Change this flow's root.");
  },
});

/** Its members are its own and need no `this`, so that code can spread it or take it apart. */
export function makeRuntime(call: Call, fromHost?: { ai?: Partial<Ai> }): Runtime {
  const { around } = call;
  const level = (name: string) => (event: string, fields = {}) => call.log(name, event, fields);
  const runtime: Runtime = {
    runId: around.runId,
    path: around.path,
    attempt: around.attempt,
    idempotencyKey: around.idempotencyKey,
    scope: around.scope,
    fault: around.fault,
    runStartedAt: new Date(around.runStartedAt),
    get now() {
      return new Date(around.now);
    },
    get state() {
      return call.state;
    },
    get abortSignal() {
      return call.signal;
    },
    get cancelled() {
      return call.signal.aborted;
    },
    get services() {
      return remote(call, "services", []);
    },
    ai: around.roots ? makeAi(call, around.roots) : NO_AI,
    log: { debug: level("debug"), info: level("info"), warning: level("warning"), error: level("error") },
    emit: (type, data, options) => call.emit(type, data, options?.subject),
    callEffect: (name, input, config) => call.ask("callEffect", [name, input, config]),
    resource: (requirement) => call.ask("resource", [requirement]),
    secret: (requirement) => call.ask("secret", [requirement]),
    step: (name, args, fn, options = {}) => call.ask("step", [name, args, options], { fn }),
    once: async (name, args, { decide, act, ...options }) =>
      await call.ask("once", [name, args, options], { decide, act }),
    createEntity: (name, type, fields, options = {}) => call.ask("createEntity", [name, type, fields, options]),
    sendNotification: (name, recipient, topic, title, options = {}) =>
      call.ask("sendNotification", [name, recipient, topic, title, options]),
    ingestToCollection: (collection, key, document) =>
      call.ask("ingestToCollection", [collection, key, document, {}]),
    upsertContextCard: (key, title, body) => call.ask("upsertContextCard", [key, title, body, {}]),
    readCollection: (collection, key) => call.ask("readCollection", [collection, key, {}]),
    searchCollection: (collection, text, options = {}) => call.ask("searchCollection", [collection, text, options]),
  };
  if (!fromHost) return runtime;
  // The host's members go before ours, and those of its `ai` go among ours.
  const ours = around.roots && runtime.ai, theirs = fromHost.ai;
  const ai = ours && theirs && { ai: { ...ours, ...theirs, effects: { ...ours.effects, ...theirs.effects } } };
  return Object.defineProperties(runtime, Object.getOwnPropertyDescriptors({ ...fromHost, ...ai }));
}

function makeAi(call: Call, roots: Ai["roots"]): Ai {
  const resources = {}, read = new Set<string>();
  for (const [id, file] of Object.entries(call.address.resources ?? {})) {
    const get = () => {
      read.add(id);
      return new TextDecoder().decode(Deno.readFileSync(file)).replace(/\r\n?/g, "\n");
    };
    Object.defineProperty(resources, id, { get, enumerable: true });
  }
  // The TypeScript engine's requests have these too, which here come from the run.
  const invoke = async ({ run: _run, nodeId: _node, materialRefs: _refs, signal: _signal, ...request }: any) =>
    await call.ask("ai.invoke", [request, [...read]]);
  return { roots, resources, effects: { invoke }, stateStore: remote(call, "ai.stateStore", []) };
}

/** One of the worker's Python objects. Awaiting a member reads it, and calling one calls it there. */
function remote(call: Call, operation: string, names: string[]): any {
  return new Proxy(() => {}, {
    get(_, name) {
      if (typeof name === "symbol" || name === "toJSON") return undefined;
      if (name !== "then") return remote(call, operation, [...names, name]);
      const read = (resolve: () => void, reject: () => void) => call.ask(operation, [names, null]).then(resolve, reject);
      return names.length ? read : undefined;
    },
    apply: (_, _this, given) => call.ask(operation, [names, given]),
  });
}
