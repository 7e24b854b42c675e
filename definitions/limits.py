"""Every size, nesting and count that ctrlflow refuses to go past."""

from collections.abc import Mapping

import msgspec

from ctrlflow.definitions.environment import read_variable, variable
from ctrlflow.definitions.errors import CtrlflowError

MIB = 1024 * 1024
LONGEST_TEXT = 4096  # characters in a message's text fields, such as a signal's key
_MOST_DIGITS = 18  # of a limit, which must fit the store's integers


class Limits(msgspec.Struct, frozen=True):
    max_xnl_bytes: int = 5 * MIB
    max_xnl_depth: int = 100
    max_block_statements: int = 250_000
    max_revision_bytes: int = 50 * MIB
    max_value_bytes: int = 8 * MIB
    max_value_depth: int = 200
    max_id_length: int = 200
    max_items: int = 1_000_000
    max_call_depth: int = 64
    max_tasks: int = 1000
    max_decision_bytes: int = 64 * 1024
    max_step_facts: int = 1000
    max_record_bytes: int = 1 * MIB
    max_site_wait_ms: int = 10 * 60 * 1000
    max_open_deliveries: int = 10_000
    max_issue_bytes: int = 64 * 1024
    max_issue_entries: int = 100
    max_project_bytes: int = 4 * MIB
    max_queued_issues: int = 200_000
    max_automations: int = 10_000
    max_causal_depth: int = 16
    max_chain_firings: int = 10_000
    max_kept_signals: int = 10_000
    max_early_signal_ms: int = 10 * 60 * 1000
    max_unclaimed_signal_ms: int = 24 * 60 * 60 * 1000
    max_queued_steps: int = 200_000
    max_ingress_messages: int = 1_000_000
    max_ingress_bytes: int = 512 * MIB
    max_mailbox_messages: int = 100_000
    max_mailbox_bytes: int = 1024 * MIB
    max_active_runs: int = 10_000
    max_run_steps: int = 10_000
    max_threads: int = 256
    max_blocked_ms: int = 20_000
    max_event_age_ms: int = 7 * 24 * 60 * 60 * 1000
    max_event_bytes: int = 512 * MIB


def setting(limit: str) -> str:
    """The environment variable that sets a limit, for messages that name the remedy."""
    return variable(limit)


def read_limits(overrides: Mapping[str, int] | None = None) -> Limits:
    """The defaults, under the environment, under `overrides`."""
    names = Limits.__struct_fields__
    given: dict[str, object] = {name: text for name in names if (text := read_variable(setting(name)))}
    given.update(overrides or {})
    chosen = {}
    for name, value in given.items():
        if name not in names:
            raise CtrlflowError(
                "invalid-setting", f"There is no limit {name}. Use one of {', '.join(names)}."
            )
        if not str(value).strip().isdecimal() or len(str(value)) > _MOST_DIGITS or int(str(value)) < 1:
            raise CtrlflowError(
                "invalid-setting",
                f"{setting(name)} is {value!r}. Give a whole number above 0, "
                f"of up to {_MOST_DIGITS} digits with no unit or separator.",
            )
        chosen[name] = int(str(value))
    return Limits(**chosen)
