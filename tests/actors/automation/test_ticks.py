"""Schedules: daylight saving, catching up and overlap."""

import pytest

from ctrlflow.actors.host.actor import FUEL
from tests.actors.automation.bindings import (
    WAIT,
    automation,
    bind,
    bind_all,
    check,
    data_of,
    firings,
    go_to,
    outcomes,
    retry,
    run_ids,
    start,
)

NEW_YORK = 'timezone = "America/New_York"'
POLICIES = ("skip", "latest", "all")


def noting(type, on, path="data/localTime"):
    return automation(on, f'<EmitFact {{ type = "{type}" data = "fact://{path}" }}>', name=f"t.{type}")


def times(world, type):
    """As "14T03:00-04": the day, the time on the wall and the offset."""
    return [time[8:16] + time[19:22] for time in data_of(world, type)]


@pytest.mark.parametrize(
    ("cron", "eve", "night", "daily", "quarters"),
    [
        (
            "30 2 * * *",
            "2027-03-13T00:00-05:00",
            "2027-03-14T01:20-05:00",
            ["13T02:30-05", "14T03:00-04", "15T02:30-04"],
            "01:30-05 01:45-05 03:00-04 03:15-04 03:30-04 03:45-04 04:00-04",
        ),
        (
            "30 1 * * *",
            "2027-11-06T00:00-04:00",
            "2027-11-07T01:20-04:00",
            ["06T01:30-04", "07T01:30-04", "08T01:30-05"],
            "01:30-04 01:45-04 01:00-05 01:15-05 01:30-05 01:45-05 02:00-05",
        ),
    ],
)
async def test_when_the_clocks_change_a_daily_job_fires_once_and_a_frequent_one_keeps_its_cadence(
    world, cron, eve, night, daily, quarters
):
    await go_to(world, eve)
    await bind_all(world, noting("daily", f'cron = "{cron}" {NEW_YORK}'))
    await go_to(world, night)
    await bind_all(world, noting("quarter", f'cron = "*/15 * * * *" {NEW_YORK}'))
    for n in range(7):
        await world.advance(minutes=15)
        if n == 2:  # just after the change
            await world.restart()
            await bind_all(world, noting("daily", f'cron = "{cron}" {NEW_YORK} catchUp = "all"'))
            await bind_all(world, noting("late", f'cron = "{cron}" {NEW_YORK}'))
    assert [time[3:] for time in times(world, "quarter")] == quarters.split()
    await world.advance(hours=25)
    assert (times(world, "daily"), times(world, "late")) == (daily, daily[2:])


@pytest.mark.parametrize(
    ("zone", "cron", "down", "up", "ticks"),
    [
        ("Europe/Berlin", "30 2", "03-27T00:00Z", "03-28T01:00Z", ["27T02:30+01", "28T03:00+02"]),
        ("Europe/Berlin", "30 2", "10-30T00:00Z", "10-31T01:10Z", ["30T02:30+02", "31T02:30+02"]),
        ("America/Havana", "0 0", "03-13T00:00Z", "03-14T05:10Z", ["13T00:00-05", "14T01:00-04"]),
    ],
)
async def test_catching_up_in_the_hour_after_the_clocks_changed(world, zone, cron, down, up, ticks):
    on = f'cron = "{cron} * * *" timezone = "{zone}"'
    await go_to(world, f"2027-{down}")
    await bind_all(world, noting("latest", on), noting("all", f'{on} catchUp = "all"'))
    await world.crash()
    await go_to(world, f"2027-{up}")
    await world.boot()
    await world.advance(hours=2)
    assert (times(world, "latest"), times(world, "all")) == (ticks[1:], ticks)


@pytest.mark.parametrize("absence", ["paused", "down"])
async def test_the_policy_says_how_many_of_five_missed_ticks_fire(world, absence):
    names = [f"t.{policy}" for policy in POLICIES]
    await bind_all(world, *(noting(each, f'cron = "* * * * *" catchUp = "{each}"') for each in POLICIES))
    await world.advance(minutes=1)
    if absence == "down":
        await world.crash()
    for name in names * (absence == "paused"):
        await world.engine.pause_automation(name)
    for _ in range(5):
        await world.advance(minutes=1)
    assert [len(data_of(world, policy)) for policy in POLICIES] == [1, 1, 1]
    await world.boot()
    for name in names:
        await world.engine.resume_automation(name)
    await world.restart()
    await world.advance(minutes=1)
    minutes = [[int(time[14:16]) for time in data_of(world, policy)] for policy in POLICIES]
    assert minutes == [[1, 7], [1, 6, 7], [1, 2, 3, 4, 5, 6, 7]]
    assert await outcomes(world, "t.latest") == ["fired", "catch-up", "fired", "fired"]
    [skipped] = await firings(world, "t.skip", "skipped")
    assert "from 2027-01-15T08:02:00.000Z to 2027-01-15T08:06:00.000Z" in skipped["message"]


async def test_skip_fires_a_lone_tick_that_is_a_little_late_but_none_from_a_pause(world):
    await bind(world, 'cron = "0 * * * *" catchUp = "skip"')
    await world.advance(minutes=61)
    await world.advance(minutes=60, ms=1)
    await world.engine.pause_automation("t.A")
    await world.advance(minutes=59)
    await world.engine.resume_automation("t.A")
    await world.settle()
    assert await outcomes(world) == ["fired", "catch-up", "catch-up"]


async def test_a_crash_while_catching_up_repeats_no_tick(world):
    await bind_all(world, noting("all", 'everyMs = 1000 catchUp = "all"', "time"))
    await world.crash_when(
        lambda: data_of(world, "ctrlflow.automation.fired"), world.advance(seconds=FUEL + 5)
    )
    assert len(data_of(world, "ctrlflow.automation.fired")) == FUEL
    await world.boot()
    ticks = data_of(world, "all")
    assert (len(ticks), ticks) == (FUEL + 5, sorted(set(ticks)))


async def test_a_period_counts_from_its_deploy_and_only_another_period_begins_it_anew(world):
    async def next_tick():
        return (await anext(world.engine.automations()))["nextTick"]

    await world.advance(ms=300)
    await bind(world, "everyMs = 10000")
    await world.advance(seconds=9)
    await bind(world, "everyMs = 10000", when=check("data/date", 'equals = "2027-01-16"'))
    assert (await next_tick(), await outcomes(world)) == ("2027-01-15T08:00:10.300Z", [])
    await world.advance(seconds=5)
    assert (await next_tick(), await outcomes(world)) == ("2027-01-15T08:00:20.300Z", ["condition-false"])
    await bind(world, "everyMs = 2000")
    assert await next_tick() == "2027-01-15T08:00:16.300Z"
    await bind(world, "x")
    await world.advance(hours=1)
    assert (await next_tick(), await outcomes(world)) == (None, ["condition-false"])


async def test_overlap_skips_ticks_until_the_run_has_ended_in_any_way(world):
    await world.deploy(WAIT)
    await world.deploy(WAIT + "<Restart #again>", "t.Lasting")
    await bind_all(
        world,
        automation('everyMs = 1000 overlap = "skip"', start()),
        automation('everyMs = 1000 overlap = "skip"', start(flow="t.Lasting"), name="t.B"),
        automation("everyMs = 1000", start(), name="t.Allowed"),
    )
    endings = [
        lambda id: world.signal(id, "go"),
        lambda id: world.signal(id, "go", fault={"code": "lost", "message": "It is lost"}),
        lambda id: world.publish("cancel", id, b""),
    ]
    for end in endings:
        await world.advance(seconds=1)
        await world.restart()
        await world.signal((await firings(world, "t.B"))[0]["effect"]["run"], "go")
        await world.advance(seconds=1)
        await end((await firings(world, status="fired"))[-1]["effect"]["run"])
    await world.advance(seconds=1)
    assert await outcomes(world) == ["fired", "overlap"] * 3 + ["fired"]
    assert await outcomes(world, "t.Allowed") == ["fired"] * 7
    assert await outcomes(world, "t.B") == ["fired"] + ["overlap"] * 6
    await world.publish("cancel", (await firings(world, "t.B"))[0]["effect"]["run"], b"")
    await world.advance(seconds=1)
    assert (await outcomes(world, "t.B"))[-1] == "fired"


async def test_no_run_that_is_refused_instant_or_long_over_holds_up_the_next_tick(world):
    await world.deploy("<Run #a { src = @same }>")
    await world.deploy("<Run #a { src = @same }>", "t.Quick", root="InstantCtrlFlow")
    await world.start(input=1, id="taken")
    effects = [start('id = "taken"'), start('id = "same"'), start(flow="t.Quick", scheme="instant")]
    on = 'everyMs = 1000 overlap = "skip"'
    await bind_all(world, *(automation(on, then, name=f"t.A{n}") for n, then in enumerate(effects)))
    for _ in range(3):
        await world.advance(seconds=1)
    assert [await outcomes(world, f"t.A{n}") for n in range(3)] == [
        ["run-conflict"] * 3,
        ["fired"] * 3,
        ["fired"] * 3,
    ]


async def test_no_tick_overlaps_a_run_that_a_retry_started(world):
    await world.deploy(WAIT)
    on = 'everyMs = 1000 overlap = "skip"'
    await bind(world, on, start('input = "fact://data/typo"'))
    await world.advance(seconds=1)
    await bind(world, on, start())
    await retry(world)
    await world.advance(seconds=1)
    [retried] = await run_ids(world)
    await world.signal(retried, "go")
    await world.advance(seconds=1)
    assert await outcomes(world) == ["fired", "overlap", "fired"]
