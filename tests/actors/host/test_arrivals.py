"""A message that a worker takes for an actor of its own skips the store's mailbox, but overtakes nothing."""

import asyncio

from ctrlflow.definitions.messages import Message, Signal
from ctrlflow.ops.api.courier import WorkerCourier
from tests.actors.host.test_ingress import kept
from tests.simulation.stories import endings, runs_of, settled_workers, start, story, waiting


def recipients_of_rows(process):
    recipients = []
    process.after_write = lambda queries: recipients.extend(
        row.recipient for query in queries if query.name == "put_messages" for row in query.rows
    )
    return recipients


@story()
async def test_only_a_message_for_another_worker_s_run_becomes_a_row(cluster):
    reader, other = await settled_workers(cluster, 2)
    [near], [far] = runs_of(reader, 1), runs_of(other, 1)
    recipients = recipients_of_rows(reader)
    await start(cluster, waiting("t.Flow"), near, far)
    for run in (near, far):
        await cluster.send("signal", run, signalKind="kind", signalKey="key")
    assert await endings(cluster, near, far) == ["completed", "completed"]
    assert recipients == [far, far]


@story()
async def test_it_does_not_overtake_one_that_was_stored_while_the_mailbox_was_being_read(cluster):
    _, owner = await settled_workers(cluster, 2)
    [run] = runs_of(owner, 1)
    await start(cluster, waiting("t.Flow"), run)
    store, reading = owner.around.store, asyncio.Event()

    async def answer_late(*asked):
        del store.mail
        rows = await store.mail(*asked)
        reading.set()
        await asyncio.sleep(1)
        return rows

    store.mail = answer_late
    await reading.wait()
    await cluster.send("signal", run, signalKind="other", signalKey="first")
    second = Message("second", "run", run, cluster.clock.now(), Signal("other", "second"), run)
    assert await WorkerCourier(owner.worker, owner.around).deliver(second)
    await cluster.until(lambda: len(kept(cluster, run)) == 2)
    assert kept(cluster, run) == ["first", "second"]
