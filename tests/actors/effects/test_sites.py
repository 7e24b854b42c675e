"""What makes two calls the same: the flow, the scope, the capability, the name and the key."""

import pytest

from ctrlflow import CtrlflowError, Fault
from tests.actors.effects.calls import CALL, STEP, call, do, entities, entity, rerun, start

EACH = "<ForEach #each {{ when = @same concurrency = 4 }} [ {} ]>"


def calling(flow, scheme="work", id="c"):
    return f'<CallFlow #{id} {{ flow = "{scheme}-ctrl-flow://{flow}" }}>'


async def test_each_part_of_a_site_tells_it_apart_and_the_arguments_do_not(world):
    async def number(input, scope="job", flow="t.Call"):
        return (await do(world, input, scope, flow))["number"]

    assert [await number(entity()), await number(entity(fields={"other": 1}, body="Other"))] == [1, 1]
    assert [await number(entity(), scope="other"), await number(entity(), flow="t.Other")] == [2, 3]
    assert [await number(entity(name="other")), await number(entity(key=42))] == [4, 5]
    assert await number(entity(key="42")) == 5


async def test_two_capabilities_may_share_a_name(world):
    async def work(runtime, input, config):
        first = await runtime.step("n", 1, lambda: "step")
        return [first, await runtime.once("n", 1, decide=lambda: "new", act=lambda verdict: "once")]

    assert (await world.run(STEP, work=work)).output == ["step", "once"]


async def test_a_run_has_a_scope_of_its_own_which_its_reruns_keep(world):
    first, second = await start(world, entity()), await start(world, entity())
    again = await rerun(world, first)
    once_more = await rerun(world, again, entity(body="More"))
    assert [(run.output["number"], run.output["action"]) for run in (first, second, again, once_more)] == [
        (1, "created"),
        (2, "created"),
        (1, "skipped"),
        (1, "updated"),
    ]


async def test_a_named_scope_is_kept_by_a_rerun_and_through_a_restart(world):
    async def work(runtime, input, config):
        return runtime.scope

    await world.deploy("<Timer #t { durationMs = 1 }>" + STEP, work=work)
    run = await world.start(scope="job 1")
    again = await rerun(world, run)
    await world.restart()
    await world.advance(ms=1)
    assert (run.output, again.output) == ("job 1", "job 1")


@pytest.mark.parametrize(("root", "scheme"), [("WorkCtrlFlow", "work"), ("InstantCtrlFlow", "instant")])
async def test_a_callees_scope_derives_from_its_callers_scope_and_path(world, root, scheme):
    await world.deploy(CALL, "t.Child", root=root, call=call)
    await world.deploy(EACH.format(calling("t.Child", scheme)))  # and so it needs no key
    first = await world.start(input=[entity()] * 2)
    again, other = await rerun(world, first), await world.start(input=[entity()] * 2)
    assert [each["id"] for each in again.output] == [each["id"] for each in first.output]
    assert [{each["number"] for each in run.output} for run in (first, other)] == [{1, 2}, {3, 4}]


async def test_an_instant_callee_of_an_instant_callee_has_a_scope_for_each_way_to_it(world):
    await world.deploy(CALL, "t.Inner", root="InstantCtrlFlow", call=call)
    await world.deploy(calling("t.Inner", "instant"), "t.Outer", root="InstantCtrlFlow")
    run = await world.run(EACH.format(calling("t.Outer", "instant")), [entity()] * 2)
    await rerun(world, run)
    assert len(await entities(world)) == 2


async def test_an_instant_flow_that_is_started_has_the_scope_that_it_is_given(world):
    await world.deploy(CALL, "t.Call", root="InstantCtrlFlow", call=call)
    assert [(await do(world, entity(), scope))["number"] for scope in ("a", "a", None)] == [1, 1, 2]


@pytest.mark.parametrize("callee", [None, ("WorkCtrlFlow", "work"), ("InstantCtrlFlow", "instant")])
async def test_the_attempts_of_a_retry_share_their_sites(world, callee):
    made = []

    async def work(runtime, input, config):
        made.append((await runtime.create_entity("bug", "ticket", {"attempt": len(made) + 1}))["action"])
        return Fault("flaky", "Again") if len(made) < 3 else None

    if callee:
        await world.deploy(STEP, "t.Child", root=callee[0], work=work)
    body = calling("t.Child", callee[1]) if callee else STEP
    await world.run(f"<Retry #r {{ maxAttempts = 3 backoffMs = 0 }} [ {body} ]>", work=work)
    assert made == ["created", "updated", "updated"]
    assert [each["fields"] for each in await entities(world)] == [{"attempt": 3}]


async def test_in_a_for_each_the_key_tells_items_apart_wherever_they_are_in_the_list(world):
    run = await world.run(EACH.format(CALL), [entity(key=key) for key in "abc"], call=call)
    ids = [each["id"] for each in run.output]
    again = await rerun(world, run, [entity(key=key) for key in "cba"])
    assert (len(set(ids)), [each["id"] for each in again.output]) == (3, ids[::-1])


async def test_in_a_for_each_a_call_with_no_key_fails(world):
    body = EACH.format(f"<Retry #r {{ maxAttempts = 2 }} [ {CALL} ]>")
    fault = (await world.run(body, [entity()], call=call)).fault
    assert (fault["code"], fault["retryable"], await entities(world)) == ("effect-key-missing", False, [])


@pytest.mark.parametrize(
    ("keyed", "count", "noted"), [(False, 1, [False, True, True]), (True, 3, [False] * 3)]
)
async def test_in_an_until_no_key_means_a_revision_and_the_history_says_so(world, keyed, count, noted):
    async def work(runtime, n, config):
        await runtime.create_entity("bill", "invoice", {"month": n}, key=n if keyed else None)
        return n + 1

    async def done(runtime, n, config):
        return n == 3

    run = await world.run(f"<Until #u {{ when = @done }} [ {STEP} ]>", 0, work=work, done=done)
    assert len(await entities(world)) == count
    assert ["revises" in (each["note"] or "") for each in await run.events("effect.done")] == noted


async def test_each_call_of_an_engine_is_a_scope_of_its_own(world):
    async def work(runtime, input, config):
        made = [await runtime.create_entity("bug", "ticket", {"n": n}) for n in range(2)]
        sent = await runtime.send_notification("tell", "ops", "leak", "It leaks")
        return await runtime.step("s", None, lambda: [each["action"] for each in (*made, sent)])

    await world.deploy(STEP, root="InstantCtrlFlow", work=work)
    assert await world.engine.call("t.Flow") == ["created", "updated", "sent"]
    assert await world.engine.call("t.Flow") == ["created", "updated", "skipped"]
    assert len(await entities(world)) == 2


@pytest.mark.parametrize(("root", "scheme"), [("WorkCtrlFlow", "work"), ("InstantCtrlFlow", "instant")])
async def test_a_call_with_a_key_keeps_its_scope_wherever_its_item_is_in_the_list(world, root, scheme):
    await world.deploy(CALL, "t.Child", root=root, call=call)
    await world.deploy(EACH.format(calling("t.Child", scheme).replace("}>", 'key = "input://id" }>')))
    items = [entity() | {"id": id} for id in ("a@1", "a@2", 7)]
    first = await world.start(input=items[1:])
    again = await rerun(world, first, items)
    assert [each["id"] for each in again.output] == ["ticket-3", *(each["id"] for each in first.output)]
    assert (await world.start(input=[entity()])).fault["code"] == "invalid-input-ref"


async def test_a_call_with_a_constant_key_is_refused(world):
    with pytest.raises(CtrlflowError, match="same for every call"):
        await world.deploy(calling("t.Child").replace("}>", 'key = "id" }>'))
