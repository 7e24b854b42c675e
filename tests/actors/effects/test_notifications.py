"""`send_notification`: its fingerprint and its windows."""

from datetime import UTC, datetime

from tests.actors.effects.calls import CALL, STEP, call, do, notice, notifications, rerun, start


async def actions(world, *notices):
    """Of one run, which sends each from a site of its own."""

    async def work(runtime, input, config):
        sent = [await runtime.send_notification(**each["arguments"], key=n) for n, each in enumerate(notices)]
        return " ".join(each["action"] for each in sent)

    return (await world.run(STEP, work=work)).output


async def test_a_recipient_gets_a_topic_once_across_runs_and_flows(world):
    first = await start(world, notice(body="Below the sink"))
    skipped = {"id": first.output["id"], "action": "skipped"}
    await world.advance(hours=24 * 400)
    again = await rerun(world, first)
    assert (first.output["action"], again.output) == ("sent", skipped)
    assert (
        await do(world, notice(name="other", title="Other", recipient="user:ops"), flow="t.Other") == skipped
    )
    assert [(e["title"], e["body"]) for e in await notifications(world)] == [("It leaks", "Below the sink")]
    # A rerun has the same site and arguments, and still asks the ledger.
    assert [(e["verdict"], e["replayed"]) for e in await again.events("effect.decided")] == [
        ("duplicate", False)
    ]


async def test_no_colon_or_other_separator_causes_a_collision(world):
    pairs = [pair for mark in (":", "\\", '","', " ") for pair in ((f"a{mark}b", "c"), ("a", f"b{mark}c"))]
    notices = [notice(recipient=recipient, topic=topic) for recipient, topic in pairs]
    notices += [notice(window="daily"), notice(topic="leak:daily 2027-01-15"), notice()]
    assert await actions(world, *notices) == " ".join(["sent"] * len(notices))


async def test_a_run_resumed_after_midnight_keeps_its_window(world):
    await world.deploy('<ExternalJob #j { signalKind = "k" signalKey = "go" }>' + CALL, call=call)
    late, later = await world.start(), await world.start()
    await world.advance(hours=17)
    await world.restart()
    for run in (late, later):
        await world.signal(run, "go", notice(window="daily"))
    assert (late.output["action"], later.output["action"]) == ("sent", "skipped")
    assert (await do(world, notice(window="daily")))["action"] == "sent"
    assert {each["window"] for each in await notifications(world)} == {"daily 2027-01-15", "daily 2027-01-16"}


async def test_a_rerun_in_the_next_window_sends_again(world):
    run = await start(world, notice(window="hourly"))
    await world.advance(minutes=59)
    assert (await rerun(world, run)).output["action"] == "skipped"
    await world.advance(minutes=1)
    assert (await rerun(world, run)).output["action"] == "sent"


async def test_each_window_begins_and_ends_by_the_clocks_of_its_time_zone(world):
    windows = [  # its first and last moments, and the next one's first
        ("hourly", "UTC", "2027-03-01T10:00:00Z", "2027-03-01T10:59:59Z", "2027-03-01T11:00:00Z"),
        ("hourly", "Asia/Kolkata", "2027-03-01T10:30:00Z", "2027-03-01T11:29:59Z", "2027-03-01T11:30:00Z"),
        ("hourly", "Europe/Berlin", "2027-10-31T00:00:00Z", "2027-10-31T00:59:59Z", "2027-10-31T01:00:00Z"),
        ("daily", "Europe/Berlin", "2027-03-27T23:00:00Z", "2027-03-28T21:59:59Z", "2027-03-28T22:00:00Z"),
        (
            "daily",
            "UTC",
            "2027-03-01T09:00:00+09:00",
            "2027-03-01T23:59:59Z",
            datetime(2027, 3, 2, tzinfo=UTC),
        ),
        ("weekly", "UTC", "2026-12-28T00:00:00Z", "2027-01-03T23:59:59Z", "2027-01-04T00:00:00Z"),
        ("monthly", "Asia/Tokyo", "2027-01-31T15:00:00Z", "2027-02-28T14:59:59Z", "2027-02-28T15:00:00Z"),
    ]
    notices = [
        notice(topic=f"{n}", window=window, timezone=zone, window_at=at)
        for n, (window, zone, *times) in enumerate(windows)
        for at in times
    ]
    assert await actions(world, *notices) == " ".join(["sent skipped sent"] * len(windows))
