// What contract_steps.py has, function for function.

import { Fault, type Step } from "ctrlflow";

let calls = 0;

export const echo: Step = (_runtime, input, config) => ({ input, config });

export const nothing: Step = () => {};

export const count: Step = () => ++calls;

export const about: Step = async (runtime) => {
  const { runId, path, attempt, idempotencyKey, scope, callEffect } = runtime;
  await callEffect("tell", [runId, path, attempt, idempotencyKey, scope]);
  if (attempt === 1) throw new Fault("again", "Once more");
  return [runtime.runStartedAt.getTime(), runtime.now >= runtime.runStartedAt, runtime.cancelled];
};

export function throws() {
  throw new TypeError("no such thing");
}

export const faults: Step = (_runtime, input) => {
  const fault = new Fault("closed", "No depot", { retryable: false, data: { depot: 7 }, retryAfterMs: 5 });
  if (input === "return") return fault;
  throw fault;
};

export const last_fault: Step = (runtime) => runtime.fault?.code;

export const misfit: Step<string> = (_runtime, input) => {
  const cycle: unknown[] = [];
  cycle.push(cycle);
  const kinds: Record<string, unknown> = { nan: NaN, set: new Set([1]), function: misfit, surrogate: "\ud800", cycle };
  return { at: [kinds[input] ?? "x".repeat(9_000_000)] };
};

export const change_state: Step = async (runtime, input) => {
  runtime.state.n += 1;
  runtime.state.tags.push(input);
  delete runtime.state.note;
  runtime.emit("t.changed", { n: runtime.state.n }, { subject: "s" });
  if (input === "fail") throw new Fault("broken", "It broke");
  if (input === "hold") await runtime.callEffect("hold");
  return input;
};

export const set_state: Step = async (runtime, _input, config) => {
  await runtime.callEffect("tell", runtime.state.tags.length);
  await runtime.callEffect("hold");
  runtime.state[config.name] = config.value;
};

export const read_state: Step = (runtime) => ({ ...runtime.state });

export const until_cancelled: Step = async (runtime) => {
  const aborted = new Promise((resolve) => runtime.abortSignal.addEventListener("abort", resolve));
  runtime.callEffect("tell", "began").catch(() => {});
  await aborted;
  await runtime.callEffect("tell", "told to stop");
};

export const hold: Step = async (runtime, input) => {
  await runtime.callEffect("hold", input);
  return input;
};

export const effect: Step = async (runtime, input) => {
  try {
    return await runtime.callEffect(input, { a: 1 }, { b: 2 });
  } catch (error) {
    if (error instanceof Fault) return [error.code, error.retryable];
    throw error;
  }
};

export const journaled: Step<number> = async (runtime, input) => {
  const charge = async (args: number) => {
    await runtime.callEffect("tell", ["charge", args]);
    return args * 2;
  };
  return [
    await runtime.step("charge", input, charge, { key: "k" }),
    await runtime.once("file", {}, {
      decide: () => ({ kind: "duplicate", of: "T-1" }),
      act: async (_args, verdict) => {
        const of = verdict.kind === "new" ? null : verdict.of;
        await runtime.callEffect("tell", ["act", verdict.kind, of, Boolean(verdict.idempotencyKey)]);
        return "acted";
      },
    }),
  ];
};

export const failing_act: Step = async (runtime) => {
  const own = new RangeError("its own");
  const caught = await runtime.step("fail", null, () => Promise.reject(own)).catch((error) => error);
  return caught === own && "caught as itself";
};

export const capabilities: Step = async (runtime) => {
  const entity = await runtime.createEntity("t", "ticket", { title: "Hi" }, { body: "B", onDuplicate: "skip" });
  const notice = await runtime.sendNotification("n", "ana", "t", "Hi", { window: "daily", windowAt: runtime.now });
  await runtime.ingestToCollection("notes", 1, { text: "blue mug" });
  await runtime.upsertContextCard("c", "Title", "Body");
  const found = await runtime.searchCollection("notes", "mug", { limit: 1 });
  return [entity.action, notice.action, found, await runtime.readCollection("context-cards", "c")];
};

export const ask_ai: Step = async ({ ai }) => {
  const reply = await ai.effects.invoke({ effectId: "e", operation: "shout", input: ai.resources.prompt });
  await ai.stateStore.put("last", reply);
  return [await ai.stateStore.get("last"), ai.roots.workspaceRoot.split("/").at(-1)];
};

export const secret: Step = (runtime) => runtime.secret("key");
