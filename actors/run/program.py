"""A plan made ready to run: each statement's logic, by its id."""

from itertools import zip_longest
from typing import Any

from ctrlflow.actors.run.logic import Logic
from ctrlflow.actors.run.statements import LOGIC
from ctrlflow.definitions.plan import Body, CallFlow, Plan

# The id, and so the path, of the one statement in the stored run of an instant flow.
WHOLE_CALL = ""


class Program:
    def __init__(self, revision: str, plan: Plan, body: Body) -> None:
        self.revision = revision
        self.plan = plan
        self.body = body
        self.tells_of_calls = plan.profile != "InstantCtrlFlow"  # whether they become Facts
        self.logic: dict[str, Logic[Any]] = {}
        bodies = [body]
        while bodies:
            statements = bodies.pop()
            for statement, following in zip_longest(statements, statements[1:]):
                self.logic[statement.id] = LOGIC[type(statement)](
                    statement, following.id if following else None
                )
                bodies.extend(statement.bodies())


def stored_program(revision: str, plan: Plan) -> Program:
    """What a stored run of the flow does. Of an instant flow it stores nothing but the one call."""
    instant = plan.profile == "InstantCtrlFlow"
    return Program(revision, plan, (CallFlow(WHOLE_CALL, plan.flow, plan.profile),) if instant else plan.body)
