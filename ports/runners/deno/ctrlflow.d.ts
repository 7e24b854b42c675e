// The types of a ctrlflow function, `(runtime, input, config)`. `ctrlflow types` prints this file.

declare module "ctrlflow" {
  /** Throw or return one, to fail the statement with a code of your own. */
  export class Fault extends Error {
    constructor(code: string, message: string, options?: {
      /** Whether a Retry tries again. It does unless this is false. */
      retryable?: boolean;
      data?: unknown;
      retryAfterMs?: number | null;
    });
    code: string;
    retryable: boolean;
    data: unknown;
    retryAfterMs: number | null;
  }

  export type Step<Input = any, Output = unknown, Config = any> = (
    runtime: Runtime,
    input: Input,
    config: Config,
  ) => Output | Promise<Output>;

  export interface Runtime<State = Record<string, any>> {
    readonly runId: string;
    readonly runStartedAt: Date;
    /** The engine's clock, when the call began or when the worker last answered it. */
    readonly now: Date;
    /** Names this occurrence of the statement, such as `lines[3]/reserving@2/reserve`. */
    readonly path: string;
    /** Of the nearest enclosing Retry, from 1. */
    readonly attempt: number;
    /** The same when this occurrence runs again. */
    readonly idempotencyKey: string;
    /** What this run's sites share with those of its reruns. */
    readonly scope: string;
    /** The fault that led to this OnFault or later Strategy. */
    readonly fault: FaultRecord | null;
    /** Its changes are committed with the result. */
    readonly state: State;
    /** Aborted once the result is no longer wanted. */
    readonly abortSignal: AbortSignal;
    readonly cancelled: boolean;
    readonly log: Record<"debug" | "info" | "warning" | "error", (event: string, fields?: object) => void>;
    /** The Python host's objects. Await a member to read it, or call it and await the result. */
    readonly services: any;
    /** Only in an AICtrlWorkflow. */
    readonly ai: Ai;

    /** Publishes a Fact when this call's result is committed. */
    emit(type: string, data?: unknown, options?: { subject?: string }): void;
    /** Calls an effect that the Python host registered. */
    callEffect<Result = any>(name: string, input?: unknown, config?: unknown): Promise<Result>;
    /** The properties of the Resource that the run's Issue has bound to that requirement. */
    resource(requirement: string): Promise<Record<string, any>>;
    secret(requirement: string): Promise<string>;

    /** `fn(args)`, or its last result at this site if the args are the same. */
    step<Args, Result>(
      name: string,
      args: Args,
      fn: (args: Args) => Result | Promise<Result>,
      options?: { key?: Key },
    ): Promise<Result>;
    /** `act` on the verdict of `decide`. Each is a journaled step. */
    once<Args, Result>(name: string, args: Args, options: {
      decide: (args: Args) => Verdict | Promise<Verdict>;
      act: (args: Args, verdict: Verdict & { idempotencyKey: string }) => Result | Promise<Result>;
      key?: Key;
    }): Promise<Result>;
    createEntity(name: string, type: string, fields: object, options?: {
      body?: string;
      onDuplicate?: "update" | "skip" | "create_new";
      key?: Key;
    }): Promise<{ id: string; type: string; number: number; action: "created" | "updated" | "merged" | "skipped" }>;
    /** A recipient gets a topic once, or once in each window. */
    sendNotification(name: string, recipient: string, topic: string, title: string, options?: {
      body?: string;
      window?: "hourly" | "daily" | "weekly" | "monthly";
      key?: Key;
      timezone?: string;
      windowAt?: Date | string;
    }): Promise<{ id: string; action: string }>;
    ingestToCollection(collection: string, key: Key, document: unknown): Promise<{ action: string }>;
    upsertContextCard(key: Key, title: string, body: string): Promise<{ action: string }>;
    /** The document, or null. */
    readCollection<Document = any>(collection: string, key: Key): Promise<Document | null>;
    searchCollection<Document = any>(
      collection: string,
      text: string,
      options?: { limit?: number },
    ): Promise<{ key: string; document: Document }[]>;
  }

  export interface Ai {
    readonly roots: { globalRoot: string; workspaceRoot: string };
    /** The texts that the root's Resources name. */
    readonly resources: Readonly<Record<string, string>>;
    readonly stateStore: {
      get<Value = any>(key: string): Promise<Value | null>;
      put(key: string, value: unknown): Promise<null>;
    };
    readonly effects: {
      /** A call that has finished is not made again. */
      invoke<Output = any>(
        request: { effectId: string; operation: string; input: unknown; config?: object },
      ): Promise<Output>;
    };
  }

  export type Key = string | number;

  export type Verdict =
    | { kind: "new"; reason?: string | null }
    | { kind: "duplicate" | "token"; of: any; reason?: string | null };

  export interface FaultRecord {
    code: string;
    message: string;
    retryable: boolean;
    path: string;
    data?: unknown;
    causes?: FaultRecord[];
    traceback?: string;
  }
}
