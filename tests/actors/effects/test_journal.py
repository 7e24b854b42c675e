"""`step` and `once`, and whose turn it is at a site."""

import asyncio
import threading

import pytest

from ctrlflow import Fault, Verdict
from tests.actors.effects.calls import STEP, entities, rerun
from tests.support.nats import until


async def test_a_step_keeps_only_its_latest_result_and_is_skipped_while_the_args_are_the_same(world):
    calls = []

    def count(args):
        calls.append(args)
        return len(calls)

    async def work(runtime, input, config):
        return [await runtime.step("s", args, count) for args in input]

    first = {"a": 1, "b": {"c": 2, "d": 3}}
    run = await world.run(STEP, [first, {"b": {"d": 3, "c": 2}, "a": 1}, 1, True, first], work=work)
    assert run.output == [1, 1, 2, 3, 4]
    again = await rerun(world, run, [first])
    assert (again.output, [each["replayed"] for each in await again.events("effect.done")]) == ([4], [True])


async def test_a_result_of_none_is_kept_and_no_caller_can_change_what_is_kept(world):
    async def work(runtime, input, config):
        args = [1]
        await runtime.step("none", args, lambda args: args.append(2))
        (await runtime.step("list", 0, lambda: (1,))).append(2)
        return [args, await runtime.step("none", args, lambda: 9), await runtime.step("list", 0, lambda: 9)]

    assert (await world.run(STEP, work=work)).output == [[1], None, [1]]


async def test_plain_and_async_functions_call_each_other_in_every_way(world):
    async def double(args):
        return 2 * args

    async def awaiting(runtime, input, config):
        return [await runtime.step(f"a{n}", 2, fn) for n, fn in enumerate(functions)]

    def blocking(runtime, input, config):
        def nested(args):
            return runtime.create_entity("bug", "ticket", {})["number"]

        return input + [runtime.step(f"b{n}", 3, fn) for n, fn in enumerate([*functions, nested])]

    functions = [double, lambda args: 2 * args, lambda args: double(args), lambda kept=7: kept]
    body = "<Run #a { src = @awaiting }> <Run #b { src = @blocking }>"
    run = await world.run(body, awaiting=awaiting, blocking=blocking)
    assert run.output == [4, 4, 4, 7, 6, 6, 6, 7, 1]


async def test_once_decides_and_acts_again_only_for_other_args(world):
    log = []

    def decide(args):
        log.append("decide")
        return Verdict("duplicate", of="x-1", reason="Seen") if len(log) > 1 else "new"

    def act(args, verdict):
        log.append(verdict.idempotency_key)
        return [args, verdict.kind, verdict.of]

    async def work(runtime, input, config):
        return await runtime.once("file", input, decide=decide, act=act)

    run = await world.run(STEP, "a", work=work)
    runs = [run, *[await rerun(world, run, args) for args in "abab"]]
    revised = ["b", "duplicate", "x-1"]
    assert [each.output for each in runs] == [["a", "new", None]] * 2 + [
        revised,
        ["a", *revised[1:]],
        revised,
    ]
    assert log[::2] == ["decide"] * 4 and len(set(log[1::2])) == 4
    decided = [event for each in runs[:3] for event in await each.events("effect.decided")]
    assert [(each["verdict"], each["of"], each["reason"], each["replayed"]) for each in decided] == [
        ("new", None, None, False),
        ("new", None, None, True),
        ("duplicate", "x-1", "Seen", False),
    ]


async def test_a_changed_verdict_redoes_the_act_and_an_unchanged_one_skips_it(world):
    verdicts, acts = iter(["t1", "between", "t1", "between", "t2"]), []

    def act(args, verdict):
        if args == "broken":
            raise Fault("broken", "It broke")
        acts.append(verdict.of)

    async def work(runtime, input, config):
        await runtime.once("o", input, decide=lambda: Verdict("token", next(verdicts)), act=act)

    run = await world.run(STEP, "a", work=work)
    for args in ("broken", "a", "broken", "a"):  # a failed act leaves the last one in the journal
        await rerun(world, run, args)
    assert acts == ["t1", "t2"]


class Site:
    """Each run's act is held until it is released, with what it is to give or raise."""

    def __init__(self, world):
        self.world, self.decided, self.acts = world, [], []

    async def work(self, runtime, input, config):
        async def decide(args):
            self.decided.append(runtime.run_id)
            return "new"

        async def act(verdict):
            self.acts.append((runtime.run_id, verdict.idempotency_key, outcome := asyncio.Future()))
            return await outcome

        return await runtime.once("file", input, decide=decide, act=act)

    async def contend(self):
        """`first` has the turn, and `second` has come to the site."""
        await self.world.deploy(STEP, work=self.work)
        await self.world.engine.start("t.Flow", id="first", scope="job")
        await until(lambda: self.acts)
        await self.world.engine.start("t.Flow", id="second", scope="job")
        await until(lambda: len(self.world.calls) == 2)

    async def finish(self, number):
        """Gives the run whose act that is."""
        await until(lambda: len(self.acts) > number)
        self.acts[number][2].set_result("filed")
        return self.acts[number][0]

    async def outputs(self):
        return [(await self.world.engine.result(id)).output for id in ("first", "second")]


@pytest.fixture
def site(world):
    return Site(world)


async def test_a_run_waits_its_turn_and_then_finds_the_work_done(site):
    await site.contend()
    await site.finish(0)
    assert (await site.outputs(), site.decided, len(site.acts)) == (["filed", "filed"], ["first"], 1)


@pytest.mark.parametrize("end", ["fault", "cancellation"])
async def test_a_turn_that_is_cut_short_passes_on_with_its_verdict_and_key(world, site, end):
    await site.contend()
    if end == "fault":
        site.acts[0][2].set_exception(Fault("broken", "It broke"))
    else:
        await world.engine.cancel("first")
    assert await site.finish(1) == "second"
    assert (await site.outputs(), site.decided) == ([None, "filed"], ["first"])
    assert site.acts[0][1] == site.acts[1][1]


async def test_the_claim_of_a_dead_worker_is_void(world, site):
    await site.contend()
    world.engine._station.around.store.transact = None  # so that it cannot give the claim up
    await world.crash()
    assert world.sql("SELECT count(*) FROM records WHERE CAST(data AS TEXT) LIKE '%holder%'") == [(1,)]
    await world.boot(settle=False)
    await site.finish(1)
    assert (await site.outputs(), site.decided, len(site.acts)) == (["filed", "filed"], ["first"], 2)


async def test_a_wait_for_a_site_has_an_end(world, site):
    world.limits["max_site_wait_ms"] = 20
    await site.contend()
    fault = (await world.engine.result("second")).fault
    assert (fault["code"], fault["retryable"]) == ("site-busy", True)


@pytest.mark.parametrize(("ending", "outputs"), [("returns", [1, 1]), ("raises", [2, 2])])
async def test_a_cancelled_act_on_a_thread_keeps_its_turn_until_it_ends(world, ending, outputs):
    acts, go_on = [], threading.Event()

    def act():
        acts.append(None)
        if (number := len(acts)) == 1:
            go_on.wait(60)
            if ending == "raises":
                raise RuntimeError
        return number

    async def work(runtime, input, config):
        return await runtime.step("s", None, act)

    world.limits["max_site_wait_ms"] = 50
    await world.deploy(STEP, work=work)
    await world.engine.start("t.Flow", id="first", scope="job")
    await until(lambda: acts)
    await world.engine.cancel("first")
    assert (await world.start(scope="job")).fault["code"] == "site-busy"
    go_on.set()
    await until(lambda: not world.sql("SELECT 1 FROM records WHERE CAST(data AS TEXT) LIKE '%holder%'"))
    assert [(await world.start(scope="job")).output for _ in range(2)] == outputs


async def test_a_deposed_worker_commits_nothing(world):
    runtimes = []

    async def work(runtime, input, config):
        runtimes.append(runtime)
        await world.hold(runtime)

    await world.run(STEP, work=work)
    await world.engine._station.around.store.end_epoch(runtimes[0]._host.lease.epoch)
    await until(lambda: len(runtimes) == 2)  # it has joined again, and that gives the old call no new lease
    for effect in (runtimes[0].create_entity("bug", "ticket", {}), runtimes[0].step("s", 0, pytest.fail)):
        with pytest.raises(Fault) as refused:
            await effect
        assert refused.value.code == "worker-stopped"
    assert world.sql("SELECT * FROM records") == []
    await runtimes[1].create_entity("bug", "ticket", {})
    assert len(await entities(world)) == 1


async def test_an_act_that_outlives_its_engine_is_refused_at_once(world):
    async def work(runtime, input, config):
        runtimes.append(runtime)

    async def act():
        acting.set()
        await stopped.wait()

    runtimes, acting, stopped = [], asyncio.Event(), asyncio.Event()
    await world.run(STEP, work=work)
    late = asyncio.create_task(runtimes[0].step("s", 0, act))
    await acting.wait()
    await world.stop()
    stopped.set()
    with pytest.raises(Fault) as refused:
        await asyncio.wait_for(late, 10)
    assert refused.value.code == "worker-stopped"


async def test_an_act_that_was_cut_off_makes_the_one_before_it_count_for_nothing(world):
    outside, keys, runtimes = [], [], []

    async def act(args, verdict):
        outside.append(args)
        keys.append(verdict.idempotency_key)
        if args == "b":
            await world.hold(runtimes[-1])

    async def work(runtime, input, config):
        runtimes.append(runtime)
        await runtime.once("set", input, decide=lambda: "new", act=act)

    run = await world.run(STEP, "a", work=work)
    for args in "bbaa":
        if not (again := await rerun(world, run, args)).ended:
            await world.cancel(again)
    assert outside == ["a", "b", "b", "a"]
    assert [keys.index(key) for key in keys] == [0, 1, 1, 3]


async def test_no_key_comes_twice_however_one_step_goes_back_and_forth(world):
    async def work(runtime, input, config):
        shell = {"decide": lambda: "new", "act": lambda verdict: verdict.idempotency_key}
        return [await runtime.once("set", args, **shell) for args in "ababab"]

    run = await world.run(STEP, work=work)
    notes = [each["note"] for each in await run.events("effect.done")]
    assert (len(set(run.output)), notes[0]) == (6, None)
    assert all("give each a key" in note for note in notes[1:])


async def test_a_step_within_itself_is_refused_at_once(world):
    async def awaiting(runtime, input, config):
        return await runtime.step("s", 1, lambda: runtime.step("s", 2, lambda: 0))

    def blocking(runtime, input, config):
        return runtime.step("s", 1, lambda: runtime.step("s", 2, lambda: 0))

    for work in (awaiting, blocking):
        fault = (await world.run(STEP, work=work)).fault
        assert (fault["code"], "within itself" in fault["message"]) == ("invalid-effect", True)


async def test_a_parameter_named_args_gets_them_though_it_has_a_default(world):
    async def work(runtime, input, config):
        return await runtime.step("s", 5, lambda args=None: args)

    assert (await world.run(STEP, work=work)).output == 5


async def test_a_duplicate_must_say_of_what(world):
    async def work(runtime, input, config):
        return await runtime.once("s", 5, decide=lambda: Verdict("duplicate"), act=lambda verdict: 1)

    assert "not of what" in (await world.run(STEP, work=work)).fault["message"]
