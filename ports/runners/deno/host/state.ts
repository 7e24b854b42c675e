// `runtime.state`. The worker checks the writes against the StateDef.

import { stringify } from "./json.ts";

export class State {
  readonly view: Record<string, unknown>;
  #fields: Record<string, unknown>;
  #assigned = new Set<string>();
  #handedOut = new Map<string, string>(); // as they were, since the code may change them in place

  constructor(fields: Record<string, unknown>) {
    const committed = new Set(Object.keys(fields));
    this.#fields = fields;
    this.view = new Proxy(fields, {
      get: (fields, name: string) => {
        const value = fields[name];
        if (typeof value === "object" && committed.has(name) && !this.#handedOut.has(name)) {
          this.#handedOut.set(name, this.#assigned.has(name) ? "" : this.#json(name));
        }
        return value;
      },
      defineProperty: (fields, name: string, descriptor) => {
        this.#assigned.add(name);
        return Reflect.defineProperty(fields, name, descriptor);
      },
      deleteProperty: (fields, name: string) => {
        if (committed.has(name)) this.#assigned.add(name);
        else this.#assigned.delete(name);
        return delete fields[name];
      },
    });
  }

  /** As JSON: the fields that were written, and the names of those that were unset. */
  changes(): [string, string] {
    const writes = [], unset = [];
    for (const name of new Set([...this.#assigned, ...this.#handedOut.keys()])) {
      if (this.#fields[name] === undefined) {
        unset.push(name);
        continue;
      }
      const json = this.#json(name);
      if (this.#assigned.has(name) || json !== this.#handedOut.get(name)) {
        writes.push(`${stringify(name, "A field's name", "invalid-state")}:${json}`);
      }
    }
    return [`{${writes.join(",")}}`, stringify(unset, "A field's name", "invalid-state")];
  }

  #json(name: string): string {
    return stringify(this.#fields[name], `The state's '${String(name)}'`, "invalid-state");
  }
}
