"""The operations on packs. Importing one only stores it, and a Project adopts it on purpose."""

import msgspec

from ctrlflow.actors.effects.drafts import Draft, read_record
from ctrlflow.actors.host.surroundings import Surroundings
from ctrlflow.definitions.diagnostics import shorten
from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.facts import timestamp
from ctrlflow.definitions.frozen import Frozen, check_frozen
from ctrlflow.definitions.projects import qualified
from ctrlflow.definitions.values import encode
from ctrlflow.definitions.workforce.messages import Adopt, PackRef
from ctrlflow.definitions.workforce.packs import PackFile, check_size, unseal
from ctrlflow.ops.api import requests, work_requests
from ctrlflow.ops.api.authority import Authority
from ctrlflow.ops.api.courier import Courier
from ctrlflow.ops.api.deployment import Deployment
from ctrlflow.ports.store import Transaction

PACK = "pack"  # listed under this one name, by its name and the time of its import
PACK_FILE = "pack-file"

_LEAST_OF_HASH = 8
_MOST_NAMED = 5


class _Imported(msgspec.Struct, rename="camel"):
    name: str
    version: str
    sha256: str
    imported_at: str
    contents: list[dict[str, str]]


class Packs:
    def __init__(self, around: Surroundings, courier: Courier) -> None:
        self._around = around
        self._store = around.store
        self._courier = courier

    async def import_pack(self, request: work_requests.ImportPack) -> object:
        file = request.file
        check_size(len(encode(file.pack)), self._around.limits)
        pack = unseal(file)
        if request.sha256 is not None and request.sha256.strip().lower() != file.sha256:
            message = f"The pack's hash is {file.sha256}, and not the one that was given. Get the right file."
            raise CtrlflowError("pack-hash-mismatch", message)
        frozen: list[Frozen] = [*pack.flows, *pack.automations, *pack.definitions]
        check_frozen(frozen, self._around.limits, "invalid-pack")
        while not (imported := await (draft := Draft(self._store)).get(PACK, file.sha256, _Imported)):
            now = timestamp(self._around.clock.now())
            imported = _Imported(pack.name, pack.version, file.sha256, now, pack.contents())
            draft.put(PACK, file.sha256, imported, PACK, f"{pack.name} {now}{file.sha256}")
            draft.put(PACK_FILE, file.sha256, file)
            await self._store.transact(None, Transaction(list(draft.writes.records.values())))
        return imported

    async def list_packs(self, request: requests.Page) -> object:
        records = await self._store.records_at(PACK, PACK, request.cursor, request.limit + 1)
        return {
            "packs": [read_record(record, _Imported) for record in records[: request.limit]],
            "next": records[-2].rank if len(records) > request.limit else None,
        }

    async def adopt(self, request: work_requests.Named) -> object:
        access = await Authority(self._store).admit(request.project, request.who)
        access.require("admin", "adopt a pack")
        sha256 = await self._find(request.name)
        [stored] = await self._store.records([(PACK_FILE, sha256)])
        pack = unseal(read_record(stored, PackFile))
        names = (tuple(each.name for each in some) for some in (pack.automations, pack.definitions))
        ref, packs = PackRef(pack.name, pack.version, sha256, *names), access.config.packs
        kept = {name for each in (packs | {pack.name: ref}).values() for name in each.automations}
        dropped = {
            qualified(access.project, n) for n in packs.get(pack.name, ref).automations if n not in kept
        }
        removed = sorted(each.name for each in await self._store.bindings(dropped))  # that are not gone
        reply = await Deployment(self._around, self._courier).adopt(
            access,
            requests.Deploy(pack.flows, pack.automations),
            Adopt(pack.definitions, ref, by=access.who, id=request.request_id),
            removed,
        )
        return {
            "project": access.project,
            "name": pack.name,
            "version": pack.version,
            "sha256": sha256,
            **reply,
            "removed": removed,
        }

    async def _find(self, wanted: str) -> str:
        """By NAME, NAME@VERSION or NAME@HASH, which must leave no choice."""
        name, _, which = wanted.partition("@")
        found, past = list[_Imported](), f"{name} "
        while own := [
            r for r in await self._store.records_at(PACK, PACK, past, 100) if r.rank.startswith(f"{name} ")
        ]:
            past = own[-1].rank
            found += [read_record(record, _Imported) for record in own]
        fitting = [
            each
            for each in found
            if which in ("", each.version)
            or (len(which) >= _LEAST_OF_HASH and each.sha256.startswith(which.lower()))
        ]
        if not fitting:
            raise CtrlflowError(
                "pack-not-found", f"No pack {shorten(wanted)} is imported. `ctrlflow pack list` shows them."
            )
        if len(fitting) > 1:
            choices = ", ".join(
                f"{name}@{each.sha256[:12]} ({each.version})" for each in fitting[-_MOST_NAMED:]
            )
            raise CtrlflowError(
                "pack-ambiguous", f"{len(fitting)} packs are {shorten(wanted)}. Name one, such as {choices}."
            )
        return fitting[0].sha256
