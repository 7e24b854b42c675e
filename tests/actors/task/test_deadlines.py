"""Due times and reminders."""

from tests.actors.task.desk import ask, begin, do, facts, group, task, tasks_of, trail, within

HOUR = 3_600_000


async def alarms(world, run):
    return [
        (what, fact["time"][11:16], fact["data"]["holder"])
        for fact in await facts(world, run)
        if (what := fact["type"].split(".")[-1]) in ("reminder", "overdue")
    ]


async def test_alarms_name_the_present_holder_survive_restarts_and_end_with_the_task(world):
    run = await begin(world, ask("a"), task("a", f"dueMs = {HOUR * 3 // 2} remindEveryMs = {HOUR}"))
    await world.advance(ms=HOUR - 1)
    assert await alarms(world, run) == []
    await world.advance(ms=1)
    await do(world, run, "delegate", "a", to="bo")
    await world.restart()
    await world.advance(minutes=30)
    await do(world, run, "reassign", "a", None, to="cy")
    await world.restart()
    await world.advance(minutes=30)
    shown = (await tasks_of(world, run))["a"]
    assert (shown["status"], shown["overdue"], shown["dueAt"]) == ("Active", True, "2027-01-15T09:30:00.000Z")
    await do(world, run, "complete", "a", "cy")
    await world.advance(hours=5)
    assert await alarms(world, run) == [
        ("reminder", "09:00", "user:ana"),
        ("overdue", "09:30", "user:bo"),
        ("reminder", "10:00", "user:cy"),
    ]
    assert world.leftovers() == []


async def test_an_outage_gives_one_reminder_and_the_next_keeps_the_beat(world):
    run = await begin(world, ask("a"), task("a", f"dueMs = {HOUR} remindEveryMs = {HOUR}"))
    await world.crash()
    await world.advance(hours=5, minutes=20)
    await world.boot()
    await world.advance(minutes=39)
    await world.advance(minutes=1)
    assert [alarm[:2] for alarm in await alarms(world, run)] == [
        ("overdue", "13:20"),
        ("reminder", "13:20"),
        ("reminder", "14:00"),
    ]


async def test_a_task_is_not_overdue_after_an_outage_if_it_timed_out_before_it_was_due(world):
    run = await begin(
        world, within(2 * HOUR, ask("a")), task("a", f"dueMs = {3 * HOUR} remindEveryMs = {HOUR}")
    )
    await world.crash()
    await world.advance(hours=4)
    await world.boot()
    assert run.fault["code"] == "timeout"
    assert "overdue a" not in await trail(world, run)


async def test_the_time_runs_from_a_tasks_own_turn_and_may_come_from_the_input(world):
    terms = 'dueMs = "input://due" remindEveryMs = "input://every"'
    members = task("a"), task("b", terms)
    run = await begin(world, ask("g"), group("g", None, *members), input={"due": HOUR, "every": 2 * HOUR})
    await world.advance(hours=3)
    assert (await tasks_of(world, run))["b"]["dueAt"] is None
    await do(world, run, "complete", "a")
    for _ in range(2):
        await world.advance(hours=1)
    assert await alarms(world, run) == [("overdue", "12:00", "user:ana"), ("reminder", "13:00", "user:ana")]
    for input in ({"due": 0, "every": HOUR}, {"due": HOUR, "every": 1}, {"due": "1", "every": HOUR}):
        assert (await world.start(input=input)).fault["code"] == "invalid-input-ref"
