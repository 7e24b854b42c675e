"""A run whose task space is damaged; and no alarm over one that waits for people."""

import asyncio

from ctrlflow.definitions.limits import Limits
from ctrlflow.ops.doctor import find_stuck
from tests.actors.task.desk import ask, begin, deploy, do, for_each, parallel, request, task
from tests.support.stores import opened


async def stuck_in(store):
    return {each.run: each.code async for each in find_stuck(store, Limits())}


async def test_a_lost_or_unreadable_space_is_found_and_a_run_that_has_lost_one_can_be_cancelled(world):
    def space_of(run):
        return f"uid = (SELECT uid FROM actors WHERE kind = 'task' AND id = '{run}')"

    asking = parallel(a=ask("a"), b=ask("b"))
    await deploy(
        world, f"<Ensure #e ( <OnCancel [ {ask('undo')} ]> ) [ {asking} ]>", *map(task, ("a", "b", "undo"))
    )
    runs = {id: await world.start(id=id) for id in ("sound", "gone", "half", "undoing", "torn")}
    await do(world, "sound", "complete", "a")
    await world.cancel(runs["undoing"])
    await world.stop()
    async with opened(str(world.store_file)) as store:
        assert await stuck_in(store) == {}
        world.sql(f"DELETE FROM actors WHERE {space_of('gone')} OR {space_of('undoing')}")
        world.sql(f"DELETE FROM parts WHERE key = 'round/b' AND {space_of('half')}")
        world.sql(f"UPDATE parts SET data = substr(data, 1, 9) WHERE key = 'task/a' AND {space_of('torn')}")
        lost = dict.fromkeys(("gone", "half", "undoing"), "lost-task")
        assert await stuck_in(store) == lost | {"torn": "run-unreadable"}

        await world.boot()
        await world.engine.cancel("undoing", force=True)
        for id in ("gone", "half"):
            await world.cancel(runs[id])
            await do(world, id, "complete", "undo")
        assert [runs[id].status for id in lost] == ["cancelled"] * 3
        assert await stuck_in(store) == {"torn": "run-unreadable"}


async def test_there_is_no_alarm_while_people_decide(world):
    async def decide():
        for _ in range(30):
            await request(world, run, "complete", "a")

    run = await begin(world, for_each(ask("a")), task("a"), input=[0] * 30)
    async with opened(str(world.store_file)) as store:
        deciding, looks = asyncio.create_task(decide()), 0
        while not deciding.done():
            assert await stuck_in(store) == {}
            looks += 1
        await deciding
    assert looks > 1
