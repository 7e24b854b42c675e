"""An Automation as a diagram: its On, its When and its Then."""

from ctrlflow.definitions.automation import Automation
from ctrlflow.definitions.drawing.diagram import Diagram
from ctrlflow.definitions.drawing.phrases import condition_lines, detail, duration
from ctrlflow.definitions.schedules import Schedule


def draw_automation(automation: Automation) -> Diagram:
    diagram = Diagram()
    name = diagram.node("terminal", automation.name, "Automation")
    trigger = _times(automation.schedule) if automation.schedule else [detail("On the Fact", automation.fact)]
    last = diagram.node("wait", *trigger, detail("once for each", automation.dedupe_key))
    diagram.edge(name, last)
    if condition := condition_lines(automation.when):
        on, last = last, diagram.node("decision", "When", *condition)
        diagram.edge(on, last)
    attributes = (detail(f"{key} =", value) for key, value in automation.effect.items())
    effect = diagram.node("call" if automation.then == "StartFlow" else "step", automation.then, *attributes)
    diagram.edge(last, effect, "true" if condition else None)
    return diagram


def _times(schedule: Schedule) -> list[str | None]:
    if schedule.every_ms:
        return [f"Every {duration(schedule.every_ms)}"]
    return [detail("On the cron", schedule.cron), schedule.timezone]
