"""Stops Automations that keep setting each other off."""

from ctrlflow.definitions.limits import Limits, setting
from ctrlflow.definitions.messages import Origin

# A chain that branches would fire billions of times before it is too deep. One that is only wide, as when a
# run emits a Fact for each of its items, is no loop, so firings are counted from this depth on.
_COUNTED_FROM = 4
_MOST_CHAINS = 200

_REMEDY = "Look for Automations that set each other off, and add a When. If this is meant, raise"


def why_stopped(origin: Origin, counts: dict[str, int], limits: Limits) -> str | None:
    """Why a Fact of that origin is to fire nothing. If it may, the firing is counted."""
    if origin.depth >= limits.max_causal_depth:
        return (
            f"{origin.depth} firings in a row have led to this Fact. {_REMEDY} {setting('max_causal_depth')}."
        )
    if origin.depth < _COUNTED_FROM or origin.chain is None:
        return None
    counts[origin.chain] = count = counts.pop(origin.chain, 0) + 1
    if len(counts) > _MOST_CHAINS:
        del counts[next(iter(counts))]
    if count <= limits.max_chain_firings:
        return None
    return (
        f"It has fired {limits.max_chain_firings:,} times in the chain that the firing {origin.chain} began. "
        f"{_REMEDY} {setting('max_chain_firings')}."
    )
