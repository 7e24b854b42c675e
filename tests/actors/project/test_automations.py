"""Automations that create Issues and submit results, and a Resource's declared events."""

from tests.actors.automation.bindings import automation, firings, outcomes, retry, tell
from tests.actors.project.shop import adopt, create, listed, resource_type, standing, workflow

CREATE = """<CreateIssue {
  workflow = "t.Job" goalPrefix = "Look at " goal = "fact://data/n" input = "fact://data"
  assignees = { doer = "user:ana" } resources = { box = "fact://subject" } owner = "bo"
}>"""
SUBMIT = '<SubmitResult { issue = "fact://subject" attempt = "fact://data/n" result = "fact://data/said" }>'
EVENTS = '<Events [ <Event #box.filled { data = { n = "number" } }> ]>'


async def test_a_firing_that_failed_creates_its_one_issue_when_it_is_retried(world):
    await adopt(world, automation('fact = "x" dedupeKey = ["fact://data/n"]', CREATE), project="a")
    await tell(world, "x", {"n": 1}, subject="one")
    await tell(world, "x", {"n": 2}, subject="no name")
    assert await outcomes(world, "a/t.A") == ["definition-not-found", "invalid-name"]

    await adopt(world, workflow(box="t.Box"), project="a")
    await retry(world, name="a/t.A")
    await world.restart()
    await retry(world, name="a/t.A")
    await tell(world, "x", {"n": 1}, subject="one")
    assert sorted(await outcomes(world, "a/t.A")) == ["fired", "invalid-name"]
    assert [each["id"] async for each in world.engine.issues(project="a")] == ["a-1"]
    issue = await world.engine.issue("a-1")
    assert [issue[name] for name in ("goal", "input", "assignees", "resources", "owner", "creator")] == [
        "Look at 1",
        {"n": 1},
        {"doer": "user:ana"},
        {"box": "one"},
        "user:bo",
        None,
    ]
    [fired] = await firings(world, "a/t.A", "fired")
    assert (issue["timeline"][0]["automation"], issue["timeline"][0]["firing"]) == ("a/t.A", fired["firing"])


async def test_a_submitted_result_is_judged_as_a_persons_is_and_one_that_came_early_can_be_retried(world):
    await adopt(world, workflow(state='output = { ok = "boolean" }'), automation("x", SUBMIT))
    good = {"n": 1, "said": {"ok": True}}
    await tell(world, "x", good, subject="default-1")
    issue = await create(world, assignees={"doer": "user:ana"})
    for data in ({"n": 1, "said": {"ok": 1}}, good | {"n": 2}, good | {"n": "one"}):
        await tell(world, "x", data, subject=issue)
    assert await outcomes(world) == ["issue-not-found", "invalid-result", "result-late", "invalid-request"]
    assert await standing(world, issue) == "user:ana"

    await retry(world, (await firings(world))[0]["firing"])
    assert (await world.engine.issue(issue))["results"] == {"doing": {"ok": True}}
    await tell(world, "x", good, subject=issue)
    assert (await outcomes(world))[-2:] == ["fired", "result-late"]


async def test_a_declared_event_fires_only_for_a_resource_and_with_its_fields_as_a_backtest_says(world):
    types = resource_type(children=EVENTS), resource_type("t.Lid")
    await adopt(world, workflow(box="t.Box"), *types, automation("box.filled", CREATE), project="a")
    await world.engine.set_resource("one", "t.Box", project="a")
    await world.engine.set_resource("lid", "t.Lid", project="a")
    told = [
        ("one", {"n": 1, "more": True}, "fired", None),
        ("two", {"n": 1}, "skipped", "not-its-resource"),
        ("lid", {"n": 1}, "skipped", "not-its-resource"),
        (None, {"n": 1}, "failed", "invalid-event"),
        ("one", {"n": "1"}, "failed", "invalid-event"),
        ("one", None, "failed", "invalid-event"),
        ("one", [1], "failed", "invalid-event"),
    ]
    for subject, data, *_ in told:
        await tell(world, "box.filled", data, subject=subject)
    live, tested = await firings(world, "a/t.A"), await listed(world.engine.backtest("a/t.A"))
    assert [(each["status"], each["code"]) for each in live] == [each[2:] for each in told]
    for name in ("firing", "status", "code", "message", "effect"):
        assert [each[name] for each in tested] == [each[name] for each in live]
    assert len(await listed(world.engine.issues(project="a"))) == 1
