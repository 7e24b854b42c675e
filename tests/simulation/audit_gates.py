"""Whenever no message is on its way, what each open Issue says of itself is true."""

from collections import Counter
from graphlib import CycleError, TopologicalSorter

_UNSETTLED = (
    "SELECT 1 FROM messages UNION ALL SELECT 1 FROM actors WHERE kind = 'project' AND runner IS NOT NULL"
)
_WORKING = "SELECT id FROM actors WHERE runner IS NOT NULL OR wake_at <= ?"


def audit_gates(cluster, timelines):
    if cluster.disk.rows(_UNSETTLED):
        return
    working = {run for (run,) in cluster.disk.rows(_WORKING, cluster.clock.now())}
    issues = [issue for issue in timelines.issues.values() if issue.status == "open"]
    # Not sooner: one Issue may hear of an addition before another hears of the removal that allowed it.
    try:
        TopologicalSorter({issue.id: issue.needs for issue in issues}).prepare()
    except CycleError as cycle:
        yield "dependency-cycle", cycle.args[1]
    for issue in issues:
        run = issue.attempt and issue.attempt["run"]
        if run in working or working.intersection(timelines.stopping(issue)):
            continue
        if run and (run not in cluster.ledger.histories or run in cluster.ledger.endings):
            yield "attempt-gone", f"{issue.id} waits for {run}"
            continue
        shut = [*issue.attentions.values()]
        shut += (
            _before_actions(cluster.ledger, timelines, issue) if run else _before_attempt(timelines, issue)
        )
        named = [gate["code"] for gate in issue.shown["gates"]]
        if Counter(named) != Counter(shut) or not (shut or issue.attempt):
            rule = "capacity-leaked" if "no-capacity" in named else "gate-wrong"
            yield rule, f"{issue.id} names {named}, and {shut} are shut"
        cluster.ledger.covered.update(f"held by {code}" for code in shut)
    held = cluster.disk.rows("SELECT key FROM parts WHERE key LIKE 'ticket/%'")
    waiting = sum(not issue.attempt and bool(_lack(timelines, issue)) for issue in issues)
    running = sum(run not in cluster.ledger.endings or run in working for run in timelines.attempts)
    if len(held) > waiting + running:
        yield "capacity-leaked", f"{held} are held, for {waiting} Issues that wait and {running} runs"


def _before_attempt(timelines, issue):
    if issue.attempt:
        return []
    unmet = [status for other in issue.needs if (status := timelines.issues[other].status) != "done"]
    lacking = sum(status != "open" for status in unmet) - [*issue.attentions.values()].count(
        "dependency-failed"
    )
    own = ["dependency"] * len(unmet) + ["dependency-failed"] * lacking
    return own + ["stopping"] * len(timelines.stopping(issue)) + _lack(timelines, issue)


def _lack(timelines, issue):
    if issue.attentions or any(timelines.issues[other].status != "done" for other in issue.needs):
        return []
    if timelines.stopping(issue) or not issue.has_work:
        return []
    code = timelines.set_ups[issue.project][-1].lack(
        issue.assignee, issue.slot, issue.resource, lambda who: timelines.busy(issue.project, who)
    )
    return [code] if code else []


def _before_actions(ledger, timelines, issue):
    """Each step that waits to call an action has an Approval pending, for the Resource as it is now."""
    waits = {}
    for event in ledger.histories[issue.attempt["run"]]:
        if event.what in ("wait.opened", "wait.closed"):
            waits[event.data["path"]] = event.what == "wait.opened" and event.data["kind"] == "action"
    if not (waiting := sum(waits.values())):
        return []
    if not (properties := timelines.set_ups[issue.project][-1].resources.get(issue.resource)):
        return ["resource-missing"]
    stale = [id for id in issue.pending if issue.approvals[id]["properties"] != properties]
    return ["approval-pending"] * waiting + [f"{id} is for a Resource that has changed" for id in stale]
