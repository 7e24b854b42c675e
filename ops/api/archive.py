"""The operations on retention, and on a run as a file."""

from collections.abc import Awaitable, Callable
from typing import Any

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.ops.api.courier import Courier


def archive_operations(
    around: Surroundings, courier: Courier
) -> dict[str, tuple[Any, Callable[[Any], Awaitable[object]]]]:
    return {}
