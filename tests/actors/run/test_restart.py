import pytest

from tests.support.nats import until

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'
LEAVE = "<If #i ( <Branches [ <Branch #enough { when = @is_three } [ <Return #r> ]> ]> )>"
COUNTING = f"<Run #a {{ src = @add_one }}> {LEAVE} <Restart #again>"


def is_three(runtime, input, config):
    return input == 3


async def test_a_generation_has_the_newest_revision_a_fresh_state_and_the_kept_signals(world):
    def note(runtime, input, config):
        seen.append((input, dict(runtime.state), runtime.idempotency_key))
        runtime.state.update(n=5, extra="x")

    seen, state = [], '<StateDef #s { n = "number" extra = "string?" }> <StateSeed #s { n = 0 }>'
    body = f"<Run #a {{ src = @note }}> {WAIT} <Restart #again>"
    await world.deploy(body, children=state, note=note)
    run = await world.start(input="first", id="sub")
    token = run.waits[0]["resumeToken"]
    newest = await world.deploy(body, children=state.replace("n = 0", "n = 1"), note=note)
    await world.crash()
    for payload in ("second", "third", "third"):
        await world.publish(
            "signal", run, {"signalKind": "k", "signalKey": "go", "payload": payload, "id": payload}
        )
    await world.boot()
    assert [entry[:2] for entry in seen] == [("first", {"n": 0}), ("second", {"n": 1}), ("third", {"n": 1})]
    assert len({key for *_, key in seen}) == 3 and run.waits[0]["resumeToken"] != token
    assert await run.events("restarted") == [
        {"generation": 1, "revision": newest, "input": "second"},
        {"generation": 2, "revision": newest, "input": "third"},
    ]
    history = await world.engine.history(run.id)
    assert [event["seq"] for event in history] == list(range(1, len(history) + 1))
    assert ((await world.start(input="first", id="sub")).revision, len(seen)) == (newest, 3)


async def test_a_child_that_restarts_answers_its_caller_and_each_generation_has_its_own_children(world):
    await world.deploy("<Run #a { src = @add_one }>", "t.Grandchild")
    calling = '<CallFlow #a { flow = "work-ctrl-flow://t.Grandchild" }>'
    await world.deploy(f"{calling} {LEAVE} <Restart #again>", "t.Child", is_three=is_three)
    run = await world.run('<CallFlow #c { flow = "work-ctrl-flow://t.Child" }>', 0)
    assert (run.output, await world.dead_letters(), world.leftovers()) == (3, [], [])


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_crash_between_generations_loses_nothing(world, cancelled):
    await world.deploy(COUNTING, is_three=is_three)
    renewing = "SELECT count(*) FROM messages WHERE CAST(message AS TEXT) LIKE '%\"renew\"%'"
    await world.crash_when(lambda: world.sql(renewing) == [(1,)], world.engine.start("t.Flow", 0, id="r"))
    if cancelled:
        await world.publish("cancel", "r", b"")
    await world.boot()
    run = await world.find("r")
    assert ((run.status, run.output), world.leftovers()) == (
        ("cancelled", None) if cancelled else ("completed", 3),
        [],
    )


@pytest.mark.parametrize("cancelled", [False, True])
async def test_a_restart_waits_for_the_handlers_of_other_lanes_but_not_its_own(world, cancelled):
    run = await world.run(
        f"""<Ensure #own ( <OnCancel [ <Run #no {{ src = @fail }}> ]> ) [ <Parallel #p ( <Lanes [
          <Lane #a [
            <Ensure #e ( <OnCancel [ <Timer #undo {{ durationMs = 5 }}> ]> ) [ <Run #h {{ src = @hold }}> ]>
          ]>
          <Lane #b [ {WAIT} <Restart #again> ]>
        ]> )> ]>"""
    )
    await world.signal(run, "go")
    await world.restart()
    if cancelled:
        await world.cancel(run)
    assert (run.waiting_at, await run.events("restarted")) == (["own/p/a/e/undo"], [])
    await world.advance(ms=5)
    assert run.status == ("cancelled" if cancelled else "running")
    assert run.paths == ["own/p/a/e/h"] * (1 if cancelled else 2)


async def test_a_spinning_restart_starves_nobody_stays_small_and_can_be_cancelled(world):
    await world.deploy("<Run #a { src = @add_one }>", "t.Small")
    await world.deploy("<Restart #again>")
    spin, stored = await world.engine.start("t.Flow"), "SELECT count(*), sum(length(data)) FROM parts"
    sizes = []
    for generations in (5, 200):
        await until(lambda n=generations: world.sql("SELECT count(*) FROM facts")[0][0] > n)
        sizes += world.sql(stored)
    assert sizes[0][0] == sizes[1][0] == 1 and sizes[1][1] <= sizes[0][1] + 4
    assert (await world.engine.result((await world.engine.start("t.Small", 1)).id)).output == 2
    await world.engine.cancel(spin.id)
    assert ((await world.find(spin.id)).status, world.leftovers()) == ("cancelled", [])


async def test_a_run_cannot_restart_as_an_instant_flow(world):
    run = await world.run(f"{WAIT} <Restart #again>")
    await world.deploy("", root="InstantCtrlFlow")
    await world.signal(run, "go")
    assert run.fault["code"] == "flow-not-found" and "cannot restart" in run.fault["message"]
