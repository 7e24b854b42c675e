"""The functions of random flows. Each result depends on the whole input, so a wrong value spreads."""

import json
import zlib

from ctrlflow.definitions.faults import Fault
from ctrlflow.definitions.values import INLINE_BYTES

HANG = "hang"  # the export that never returns; whoever calls these functions sees to that


def mixed(*values):
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def mix(runtime, input, config):
    return mixed(input, config)


def inflate(runtime, input, config):
    return {"n": mixed(input, config), "padding": "x" * INLINE_BYTES}


def fail(runtime, input, config):
    raise Fault(f"failed-{mixed(input, config)}", "As planned", retryable=config["n"] % 3 > 0)


def flaky(runtime, input, config):
    if runtime.attempt <= config["n"] % 3:
        raise ValueError("Not yet")
    return mixed(input, runtime.attempt)


def busy(runtime, input, config):
    if runtime.attempt <= config["n"] % 3:
        raise Fault("busy", "Come back later", retry_after_ms=config["n"] % 400)
    return mixed(input, runtime.attempt)


def shape(runtime, input, config):
    """An object for `input://` and `into`, with a key that no other occurrence has."""
    return {"key": f"k{mixed(input, config, runtime.path)}", "times": [config["ms"], config["date"]]}


def tally(runtime, input, config):
    """Counts in the state, so that a write which is applied twice, or kept after a fault, shows."""
    count = runtime.state[config["field"]] = runtime.state[config["field"]] + 1
    if config["n"] % 5 == 0:
        raise Fault("tally-undone", "The write must vanish")
    return mixed(input, count)


def recall(runtime, input, config):
    return mixed(input, [runtime.state[field] for field in config["fields"]])


def toss(runtime, input, config):
    return mixed(input, config) % 100 < config["percent"]


def items(runtime, input, config):
    return [mixed(input, index) for index in range(config["count"])]


def answer_to(job, key, path):
    """What the signal for a wait carries, by the job's config. None if no signal is sent in answer."""
    match job.get("answer"):
        case "payload":
            return {"payload": mixed(key, path)}
        case "callback" | "early-callback":
            return {"payload": mixed(key)}
        case "fault":
            return {"fault": {"code": f"refused-{mixed(key, path)}"}}
    return None


FUNCTIONS = {f.__name__: f for f in (mix, inflate, fail, flaky, busy, shape, tally, recall, toss, items)}
