import asyncio
import itertools
import json
import sqlite3
from contextlib import closing

import pytest

from ctrlflow import Engine
from tests.support import xnl

STATE = """<StateDef #s { n = "number" tags = "array" note = "string?" }>
<StateSeed #s { n = 0 tags = [] note = "x" }>"""


class Stage:
    """An Engine on the real clock, whose effects let a test hold a step and hear from it."""

    def __init__(self, folder, **options):
        self.folder = folder
        self.heard = asyncio.Queue()
        self.released = asyncio.Event()
        self.services = {}
        self._numbers = itertools.count()
        effects = {"tell": self._tell, "hold": self._hold, **options.pop("effects", {})}
        self.engine = Engine(
            data=folder / "data", effects=effects, services=self.services, grace=0, **options
        )

    async def deploy(self, body, files, root="WorkCtrlFlow", children=STATE):
        """`@name` is a function of the first file. Returns the flow's name."""
        name = f"t.Flow{next(self._numbers)}"
        words = [
            f'"vfs://./{next(iter(files))}#{word[1:]}"' if word[0] == "@" else word for word in body.split()
        ]
        manifest = xnl.flow(" ".join(words), root=root, name=name, children=children)
        xnl.write(self.folder / name / "flow", {"manifest.xnl": manifest, **files})
        await self.engine.deploy(self.folder / name / "flow")
        return name

    async def end(self, run):
        await self.engine.result(run.id)
        return await self.engine.status(run.id, state=True)

    async def run(self, body, files, input=None, **deployment):
        return await self.end(await self.engine.start(await self.deploy(body, files, **deployment), input))

    async def step(self, source, input=None, others=None, **deployment):
        """A flow of one Run, of the function `step`."""
        files = {"steps.ts": source, **(others or {})}
        return await self.run("<Run #s { src = @step }>", files, input, **deployment)

    def facts(self, type):
        with closing(sqlite3.connect(self.folder / "data/store.sqlite")) as store:
            events = [
                json.loads(row) for (row,) in store.execute("SELECT event FROM facts ORDER BY position")
            ]
        return [event["data"] for event in events if event["type"] == type]

    async def _tell(self, runtime, input, config):
        self.heard.put_nowait(input)

    async def _hold(self, runtime, input, config):
        self.heard.put_nowait(input)
        await self.released.wait()


@pytest.fixture
async def new_stage(tmp_path):
    stages = []

    async def make(**options):
        stage = Stage(tmp_path / str(len(stages)), **options)
        await stage.engine.__aenter__()
        stages.append(stage)
        return stage

    yield make
    for stage in stages:
        await stage.engine.__aexit__(None, None, None)


@pytest.fixture
async def stage(new_stage):
    return await new_stage()
