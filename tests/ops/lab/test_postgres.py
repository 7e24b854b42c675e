import asyncio
import shutil
import sys

import psutil

from tests.support.commands import is_gone
from tests.support.nats import until

OWNER = """
import asyncio
from ctrlflow.ops.lab.postgres import PostgresServer

async def main():
    async with PostgresServer() as server:
        print(server.folder, flush=True)
        await asyncio.Future()

asyncio.run(main())
"""


async def test_the_server_does_not_outlive_a_killed_owner():
    owner = await asyncio.create_subprocess_exec(sys.executable, "-c", OWNER, stdout=asyncio.subprocess.PIPE)
    try:
        folder = (await owner.stdout.readline()).decode().strip()
        family = psutil.Process(owner.pid).children(recursive=True)
    finally:
        owner.kill()
        await owner.wait()
    assert len(family) > 3
    await until(lambda: all(map(is_gone, family)))
    shutil.rmtree(folder)
