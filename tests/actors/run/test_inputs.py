"""`input://`, `until` and `into`."""

import pytest

from ctrlflow.definitions.facts import moment
from tests.support.world import DAWN

KEYED = '<ExternalJob #x { signalKind = "k" signalKey = "input://a/1/id" }>'
TIMER = '<Timer #x { durationMs = "input://ms" }>'
DATED = '<Timer #x { until = "input://" }>'
JOB = 'signalKind = "k" signalKey = "go"'
HOLD = "[ <Run #a { src = @hold }> ]"


async def test_each_item_waits_with_its_own_key(world):
    ids = ["北 *.>", 42, 5000.0, 10**30]
    run = await world.run(
        f"<ForEach #e {{ when = @same concurrency = 9 }} [ {KEYED} ]>", [{"a": [0, {"id": id}]} for id in ids]
    )
    await world.restart()
    keys = ["北 *.>", "42", "5000", str(10**30)]
    for key in reversed(keys):
        await world.signal(run, key, key)
    assert run.output == keys


async def test_a_duration_from_the_data_is_read_once(world):
    run = await world.run(
        f'<Timeout #t {{ timeoutMs = "input://all" }} [ {TIMER} <Run #a {{ src = @hold }}> ]>',
        {"ms": 5000.0, "all": 6000},
    )
    await world.advance(ms=4999)
    await world.restart()
    assert run.waiting_at == ["t/x"]
    await world.advance(ms=1)
    assert world.held == ["t/a"]
    await world.advance(ms=1000)
    assert run.fault["message"] == "t did not end within 6,000 ms."


async def test_a_delay_takes_its_duration_from_the_data(world):
    run = await world.run(TIMER.replace("Timer", "Delay"), {"ms": 70}, root="InstantCtrlFlow")
    await world.advance(ms=69)
    assert not run.ended
    await world.advance(ms=1)
    assert run.output == {"ms": 70}


async def test_every_unambiguous_spelling_of_a_date_is_read(world):
    await world.deploy(DATED)
    for text in (
        "2027-01-15T09:00:00Z",
        "2027-01-15t09:00:00z",
        " 2027-01-15 09:00:00+00:00\r\n",
        "2027-01-15 09:00:00 UTC",
        "2027-01-15T10:00+0100",
        "2027-01-15T03:30:00.000000000-05:30",
        "2027-01-15T08:59:59.9991Z",
    ):
        assert (await world.start(input=text)).waits[0]["deadline"] == "2027-01-15T09:00:00.000Z", text
    assert (await world.start(input="9999-12-31T23:59:59-12:00")).waits[0]["deadline"].startswith("9999")
    assert (await world.start(input="0001-01-01T00:00:00+12:00")).status == "completed"


@pytest.mark.parametrize(
    "statement", [f"<ExternalJob #x {{ {JOB} UNTIL }}>", f"<Timeout #x {{ UNTIL }} {HOLD}>"]
)
async def test_a_date_is_a_deadline_and_a_past_one_is_due_at_once(world, statement):
    run = await world.run(statement.replace("UNTIL", 'until = "2027-01-15T09:00:00Z"'))
    await world.advance(ms=3_599_999)
    assert not run.ended
    await world.advance(ms=1)
    assert run.fault["message"].endswith("by 2027-01-15T09:00:00.000Z.")
    await world.advance(ms=1)
    late = await world.start()
    assert (late.fault["code"], late.paths) == ("timeout", [])


@pytest.mark.parametrize(
    ("body", "cases"),
    [
        (
            KEYED,
            [
                ({"b": 1}, "the input is an object with the keys b, which has no 'a'"),
                ({"a": [0]}, "a is an array of 1, which has no '1'"),
                ({"a": [0, None]}, "a/1 is null, which has no 'id'"),
                *[
                    ({"a": [0, {"id": id}]}, f"it is {shown}")
                    for id, shown in [
                        (True, "true"),
                        ("", '""'),
                        (1.5, "1.5"),
                        (1e30, "1e"),
                        ("x" * 5000, '"xxx'),
                        ("\0", '"\\u0000"'),
                    ]
                ],
            ],
        ),
        (
            TIMER,
            [
                ({"ms": ms}, f"it is {shown}")
                for ms, shown in [("5", '"5"'), (-1, "-1"), (0.5, "0.5"), (10**40, "1000"), (None, "null")]
            ],
        ),
        (
            DATED,
            [
                ("2027-01-15", "has no time of day"),
                ("2027-01-15T09:00:00", "has no offset from UTC"),
                ("2027-02-30T09:00:00Z", "is no date (day "),
                ("01/02/2027", "is not an RFC 3339 date"),
                (1_800_000_000, "it is 1800000000. Give a date"),
            ],
        ),
    ],
    ids=["key", "duration", "date"],
)
async def test_a_value_that_is_missing_or_unfit_names_the_statement_the_path_and_the_cause(
    world, body, cases
):
    await world.deploy(body)
    for input, cause in cases:
        fault = (await world.start(input=input)).fault
        assert (fault["code"], fault["path"]) == ("invalid-input-ref", "x")
        assert fault["message"].startswith("x cannot take its") and "input://" in fault["message"]
        assert cause in fault["message"] and len(fault["message"]) < 300


@pytest.mark.parametrize(
    "statement",
    [
        f"ExternalJob #x {{ {JOB}",
        'CallFlow #x { flow = "work-ctrl-flow://t.Work"',
        'CallFlow #x { flow = "instant-ctrl-flow://t.Instant"',
    ],
)
async def test_into_sets_one_field_and_refuses_what_is_no_object_before_anything_is_sent(world, statement):
    for root in ("Work", "Instant"):
        await world.deploy(
            "<Run #a { src = @give config = { value = 7 } }>", f"t.{root}", root=f"{root}CtrlFlow"
        )
    refused = await world.run(f'<{statement} into = "a/b" }}>', [1, 2])
    assert (refused.fault["code"], refused.fault["path"]) == ("input-not-object", "x")
    assert "'a/b' of its input, but that is an array of 2" in refused.fault["message"]
    assert [what for what, _ in await refused.events()] == ["started", "failed"]
    run = await world.start(input={"id": 10**30, "a/b": 0})
    if not run.ended:
        await world.restart()
        await world.signal(run, "go", 7)
    assert run.output == {"id": 10**30, "a/b": 7}


async def test_into_keeps_to_the_limit_on_a_value(world):
    world.limits = {"max_value_bytes": 1000}
    run = await world.run(f'<ExternalJob #x {{ {JOB} into = "b" }}>', {"a": "x" * 600})
    await world.signal(run, "go", "y" * 600)
    assert (run.fault["code"], run.fault["path"]) == ("value-too-large", "x")


async def test_runtime_now_follows_the_engines_clock_during_a_step(world):
    async def elapse(runtime, input, config):
        before = runtime.now
        await world.hold(runtime)
        return [before == moment(DAWN), (runtime.now - before).total_seconds()]

    run = await world.run("<Run #a { src = @elapse }>", elapse=elapse)
    await world.advance(hours=1)
    await world.release("a")
    assert run.output == [True, 3600]
