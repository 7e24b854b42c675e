// One call of a flow's function, from the worker's message to its end.

import { Fault } from "./fault.ts";
import { quoted, refusal, stringify } from "./json.ts";
import { type Address, find, membersFromHost } from "./modules.ts";
import { raised, type Result, returned, unwrap } from "./results.ts";
import { makeRuntime, type Surroundings } from "./runtime.ts";
import { setup } from "./setup.ts";
import { nextSlice, sliceIsSpent } from "./slices.ts";
import { State } from "./state.ts";
import { send } from "./wire.ts";

type Callbacks = Record<string, unknown>;

interface Request {
  call: Call;
  callbacks: Callbacks;
  thrown?: { error: unknown }; // by one of them. It comes back as itself, and not as the worker's copy
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

const ARGUMENT_LEVELS = 3; // that a request's own arrays and objects put around a value

export const calls = new Map<number, Call>();
const requests = new Map<number, Request>();
let lastTicket = 0;

export class Call {
  #state?: State;
  #facts: string[] = [];
  #aborter?: AbortController;
  #tickets?: Set<number>;
  #working = new Set<Promise<void>>(); // its callbacks

  constructor(readonly number: number, readonly address: Address, readonly around: Surroundings) {}

  get state(): Record<string, unknown> {
    return (this.#state ??= new State(this.around.state)).view;
  }

  get signal(): AbortSignal {
    return (this.#aborter ??= new AbortController()).signal;
  }

  async run(input: unknown, config: unknown): Promise<void> {
    calls.set(this.number, this);
    let ending;
    try {
      const step = await find(this.address);
      const runtime = makeRuntime(this, setup.host ? await membersFromHost(setup.host) : undefined);
      while (sliceIsSpent()) await nextSlice();
      this.#aborter?.signal.throwIfAborted(); // while it waited
      const value = await step(runtime, input, config);
      const result = returned(this.address.dropsResult && !(value instanceof Fault) ? null : value, this.address.export);
      ending = [result, ...this.#state?.changes() ?? ["{}", "[]"], `[${this.#facts.join(",")}]`];
    } catch (error) {
      ending = [raised(error), "{}", "[]", "[]"];
    }
    // An act that a cancellation has overtaken goes on, and the journal must get its result.
    while (this.#working.size) await Promise.all(this.#working);
    calls.delete(this.number);
    for (const ticket of this.#tickets ?? []) requests.delete(ticket);
    send("end", this.number, ...ending);
  }

  /** What it is waiting for is rejected, though a callback may still be called. */
  abort(): void {
    const reason = new DOMException("The step was cancelled", "AbortError");
    for (const ticket of this.#tickets ?? []) requests.get(ticket)?.reject(reason);
    (this.#aborter ??= new AbortController()).abort(reason);
  }

  async ask(operation: string, given: unknown[], callbacks: Callbacks = {}): Promise<any> {
    for (const [role, callback] of Object.entries(callbacks)) {
      if (typeof callback !== "function") {
        throw refusal("invalid-effect", `The ${role} is of type ${typeof callback}. Give a function, and do not call it.`);
      }
    }
    const json = stringify(given, `An argument of ${operation}`, "invalid-effect", ARGUMENT_LEVELS);
    const ticket = ++lastTicket, { promise, resolve, reject } = Promise.withResolvers();
    requests.set(ticket, { call: this, callbacks, resolve, reject });
    (this.#tickets ??= new Set()).add(ticket);
    send("ask", this.number, ticket, `"${operation}"`, json);
    return await promise;
  }

  emit(type: unknown, data: unknown, subject: unknown): void {
    this.#facts.push(stringify([type, data, subject], `The Fact ${type}`, "output-not-data", 1));
  }

  log(level: string, event: unknown, fields: object): void {
    const members = Object.entries(fields ?? {}).map(([name, value]) => `${quoted(name)}:${loggable(value)}`);
    send("log", this.number, `"${level}"`, quoted(event), `{${members.join(",")}}`);
  }

  static answer(ticket: number, result: Result, now: number | null): void {
    const request = requests.get(ticket);
    if (!request) return;
    requests.delete(ticket);
    request.call.#tickets!.delete(ticket);
    request.call.around.now = now ?? request.call.around.now;
    try {
      request.resolve(unwrap(result));
    } catch (error) {
      request.reject(request.thrown ? request.thrown.error : error);
    }
  }

  static callBack(ticket: number, role: string, given: unknown[]): void {
    const request = requests.get(ticket);
    if (!request) return;
    const { call } = request;
    const work = call.#calledBack(request, role, given).then((result) => {
      call.#working.delete(work);
      send("returned", call.number, ticket, `"${role}"`, result);
    });
    call.#working.add(work);
  }

  async #calledBack(request: Request, role: string, given: unknown[]): Promise<string> {
    try {
      return returned(await (request.callbacks[role] as (...given: unknown[]) => unknown)(...given), `the ${role}`);
    } catch (error) {
      request.thrown = { error };
      return raised(error);
    }
  }
}

function loggable(value: unknown): string {
  try {
    return stringify(value, "");
  } catch {
    return quoted(Deno.inspect(value));
  }
}
