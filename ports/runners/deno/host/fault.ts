// The module "ctrlflow", as a flow's scripts import it.

export interface FaultOptions {
  retryable?: boolean;
  data?: unknown;
  retryAfterMs?: number | null;
}

export class Fault extends Error {
  override name = "Fault";
  code: string;
  retryable: boolean;
  data: unknown;
  retryAfterMs: number | null;

  constructor(code: string, message: string, options: FaultOptions = {}) {
    super(message);
    if (typeof options !== "object") {
      throw new TypeError(`The Fault ${code} takes its options as one object, such as { retryable: false }.`);
    }
    const { retryable = true, data = null, retryAfterMs = null } = options;
    if (retryAfterMs !== null && !Number.isFinite(retryAfterMs)) {
      throw new TypeError(
        `retryAfterMs of the Fault ${code} is no number of milliseconds. ` +
          "A Retry-After header counts seconds, so give Number(header) * 1000.",
      );
    }
    this.code = code;
    this.retryable = retryable;
    this.data = data;
    this.retryAfterMs = retryAfterMs;
  }
}
