"""The inboxes hold what can be decided, after every commit. All projections can be made again."""

import json

from ctrlflow.ops.projections import rebuild
from tests.simulation.task_model import HELD

_ENTRIES = "SELECT * FROM entries ORDER BY projection, key"


def audit_inboxes(cluster, tasks):
    """`tasks` are as their latest Facts have them, by run and id."""
    rows = cluster.disk.rows(
        "SELECT place, event FROM entries JOIN facts USING (uid, seq) "
        "WHERE projection = 'inbox' AND place != ''"
    )
    shown = [(place, json.loads(event)["data"]) for place, event in rows]
    listed = sorted((task["run"], task["taskId"], place) for place, task in shown)
    held = sorted(
        (run, id, task["holder"])
        for run, of_run in tasks.items()
        for id, task in of_run.items()
        if task["status"] in HELD
    )
    if ended := [entry for entry in listed if entry[0] in cluster.ledger.endings]:
        yield "inbox-outlives-run", ended
    elif listed != held:
        yield "inbox-wrong", f"the inboxes have {listed}, and the Facts {held}"


async def audit_rebuilding(cluster):
    live = cluster.disk.rows(_ENTRIES)
    cluster.disk.rows("DELETE FROM entries")
    await rebuild(cluster.store, cluster.limits)
    if differences := set(live) ^ set(cluster.disk.rows(_ENTRIES)):
        cluster.ledger.fault("rebuild-differs", sorted(differences))
