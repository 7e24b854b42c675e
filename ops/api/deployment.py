"""The operations on the deployment as a whole: its flows and its workers."""

import asyncio

from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.actors.run.catalog import TRUSTED_S
from ctrlflow.ops.api import requests
from ctrlflow.ports.store import INGRESS


class Deployment:
    def __init__(self, around: Surroundings) -> None:
        self._store = around.store

    async def deploy(self, request: requests.Deploy) -> object:
        revisions = {revision.content_hash(): revision for revision in request.revisions}
        replaced = await self._store.deployed({revision.plan.flow for revision in revisions.values()})
        await self._store.deploy(revisions)
        if replaced:
            await asyncio.sleep(TRUSTED_S)
        return {
            "deployed": [{"flow": revision.plan.flow, "revision": id} for id, revision in revisions.items()]
        }

    async def flows(self, request: requests.Request) -> object:
        profiles = await self._store.profiles()
        revisions = await self._store.deployed(profiles)
        flows = [
            {"flow": flow, "profile": profiles[flow], "revision": revisions[flow]}
            for flow in sorted(profiles)
        ]
        return {"flows": flows}

    async def workers(self, request: requests.Request) -> object:
        members, backlog = await self._store.members(), await self._store.backlog()
        live = [member for member in members if not member.dead]
        owned = {partition for member in live for partition in member.partitions}
        workers = [
            {
                "id": member.id,
                "pid": member.pid,
                "host": member.host,
                "role": member.role,
                "epoch": member.epoch,
                "state": "stalled" if member.expired else "draining" if member.leaving else "live",
                "partitions": [partition for partition in member.partitions if partition != INGRESS],
                "readsIngress": INGRESS in member.partitions,
                "backlog": {str(p): backlog[p] for p in member.partitions if p in backlog},
            }
            for member in live
        ]
        return {
            "workers": workers,
            "unownedBacklog": {str(p): n for p, n in sorted(backlog.items()) if p not in owned},
        }
