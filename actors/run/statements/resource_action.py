from ctrlflow.actors.run.briefs import read_brief
from ctrlflow.actors.run.inputs import filled
from ctrlflow.actors.run.logic import Context, Logic, Next, Suspend
from ctrlflow.actors.run.state import Delegating, Frame, Petitioning
from ctrlflow.definitions import plan
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.values import Value, decode, encode
from ctrlflow.definitions.workforce.messages import Permit
from ctrlflow.definitions.workforce.orders import check_small


class ResourceAction(Logic[plan.ResourceAction]):
    """It asks its Issue first, and then the action's flow is its child."""

    def begin(self, frame: Frame, run: Context) -> Next:
        statement, brief = self.statement, read_brief(run.brief)
        if brief.acting:
            message = "An action's flow cannot call another action. Call both from the Agent's flow."
            raise CtrlflowError("action-not-allowed", message)
        if statement.arguments is not None:
            frame.value = Value(
                encode(filled(decode(statement.arguments), decode(frame.value.json), run.limits))
            )
        check_small(frame.value.json, f"The input of {statement.action}", run.limits)
        return Suspend(Petitioning(brief.issue, statement.requirement, statement.action))

    def on_permit(self, frame: Frame, permit: Permit, run: Context) -> Next:
        return Suspend(Delegating(run.derive("child", frame.path)), action=permit)
