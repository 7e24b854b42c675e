import pytest

from ctrlflow import CtrlflowError

WAIT = '<ExternalJob #wait { signalKind = "k" signalKey = "go" }>'
STEP = "<Run #a { src = @step }>"
MIB = 2**20


def text(json_bytes):
    return "x" * (json_bytes - 2)


def nested(depth):
    return [nested(depth - 1)] if depth > 1 else []


async def test_runs_beyond_max_active_runs_wait_their_turn_and_waiting_ones_take_no_room(world):
    world.limits = {"max_active_runs": 2}
    await world.deploy("<Run #a { src = @hold }>" + WAIT)
    runs = [await world.start() for _ in range(5)]
    await world.restart()
    await world.cancel(runs.pop())
    for held in (2, 2, 2, 1):
        assert len(world.held) == held
        await world.release("a")
    assert [run.status for run in runs] == ["waiting"] * 4


async def test_a_run_keeps_only_so_many_signals_and_still_takes_one_that_it_waits_for(world):
    world.limits = {"max_kept_signals": 2}
    run = await world.run(WAIT)
    for _ in range(2):
        await world.signal(run, "other")
    with pytest.raises(CtrlflowError, match=r"too-many-signals.*CTRLFLOW_MAX_KEPT_SIGNALS"):
        await world.signal(run, "other")
    await world.signal(run, "go")
    assert run.status == "completed"


@pytest.mark.parametrize(
    ("root", "scheme", "limit"),
    [
        ("WorkCtrlFlow", "work", None),
        ("InstantCtrlFlow", "instant", None),
        ("InstantCtrlFlow", "instant", 600),
    ],
)
async def test_a_flow_that_calls_itself_fails_at_the_call_depth(world, root, scheme, limit):
    world.limits = {"max_call_depth": limit} if limit else {}
    body = f'<Run #a {{ src = @same }}> <CallFlow #c {{ flow = "{scheme}-ctrl-flow://t.Flow" }}>'
    fault = (await world.run(body, root=root)).fault
    while "causes" in fault:
        (fault,) = fault["causes"]
    assert (fault["code"], len(world.calls), world.leftovers()) == ("call-too-deep", 1 + (limit or 64), [])


async def test_the_limit_on_items_holds_whatever_max_items_says(world):
    world.limits = {"max_items": 2}
    assert (await world.run("<ForEach #e { when = @same maxItems = 9 } []>", [1, 2])).output == [1, 2]
    assert "CTRLFLOW_MAX_ITEMS is 2" in (await world.start(input=[1, 2, 3])).fault["message"]


async def test_a_value_one_byte_too_large_is_refused_as_input_and_as_signal(world):
    refusal = r"value-too-large.*8,388,609 bytes.*limit is 8,388,608"
    await world.deploy(WAIT)
    with pytest.raises(CtrlflowError, match=refusal):
        await world.start(input=text(8 * MIB + 1))
    run = await world.start(input=text(8 * MIB))
    with pytest.raises(CtrlflowError, match=refusal):
        await world.signal(run, "go", text(8 * MIB + 1))
    await world.cancel(run)
    assert run.status == "cancelled"


async def test_a_plain_senders_oversize_value_is_a_dead_letter(world):
    world.limits = {"max_value_bytes": 1000}
    run = await world.run(WAIT)
    await world.publish("start", "other", {"flow": "t.Flow", "input": text(1001)})
    for size in (1001, 1000):
        await world.publish("signal", run, {"signalKind": "k", "signalKey": "go", "payload": text(size)})
    assert (run.output, await world.dead_letters()) == (text(1000), ["value-too-large"] * 2)


async def test_a_result_one_byte_too_large_is_a_fault_that_names_size_and_limit(world):
    world.limits = {"max_value_bytes": 1000}
    assert (await world.run(STEP, 1000, step=lambda _, size, __: text(size))).status == "completed"
    assert "1,001 bytes as JSON, and the limit is 1,000" in (await world.start(input=1001)).fault["message"]


async def test_legal_values_that_sum_past_the_limit_stop_a_for_each_at_once(world):
    world.limits = {"max_value_bytes": 1000}
    run = await world.run(f"<ForEach #e {{ when = @same }} [ {STEP} ]>", [0] * 99, step=lambda *_: text(400))
    assert (run.fault["code"], run.fault["path"], run.paths[-1]) == ("value-too-large", "e", "e[2]/a")


async def test_data_may_nest_only_so_deep(world):
    assert (await world.run(STEP, 200, step=lambda _, depth, __: nested(depth))).output == nested(200)
    assert (await world.start(input=201)).fault["code"] == "value-too-large"
    with pytest.raises(CtrlflowError, match="nested more than 200"):
        await world.start(input=nested(201))


async def test_a_value_that_contains_itself_is_a_fault(world):
    endless = []
    endless.append(endless)
    assert (await world.run(STEP, step=lambda *_: endless)).fault["code"] == "value-too-large"


async def test_statements_that_wrap_their_input_cannot_nest_it_without_end(world):
    run = await world.run("<Until #u { when = @no } [ <Parallel #p ( <Lanes [ <Lane #l []> ]> )> ]>")
    assert (run.fault["code"], run.fault["path"]) == ("value-too-large", "u[199]/p")


async def test_the_deepest_flow_that_loads_also_runs_and_is_restored(world):
    body = WAIT
    for n in range(32):
        body = f"<Parallel #p{n} ( <Lanes [ <Lane #l{n} [ {body} ]> ]> )>"
    run = await world.run(body)
    await world.restart()
    await world.signal(run, "go", "core")
    assert "core" in str(run.output) and world.leftovers() == []
