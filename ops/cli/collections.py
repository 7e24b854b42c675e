"""The commands that read collections."""

from argparse import Namespace

from ctrlflow.ops.cli.command import FINE, Argument, command
from ctrlflow.ops.cli.connection import connect_to_existing
from ctrlflow.ops.cli.options import PAGE, settings_of, text
from ctrlflow.ops.cli.output import Output, as_json, cut, one_line, table
from ctrlflow.ops.cli.shell import tell_of_next_page

_NAME = Argument("name", "the collection", metavar="NAME", type=text)
_DOCUMENT_WIDTH = 100


@command(*PAGE)
async def list_collections(given: Namespace, out: Output) -> int:
    async with connect_to_existing(settings_of(given), out) as calls:
        page = await calls.call("collection.list", limit=given.limit, cursor=given.cursor)
    out.answer(page, "\n".join(one_line(each["name"]) for each in page["collections"]) or "No collections.")
    tell_of_next_page(page, "collection list", given, out)
    return FINE


@command(
    _NAME, Argument("--search", "only those that have all these words", metavar="TEXT", type=text), *PAGE
)
async def documents(given: Namespace, out: Output) -> int:
    async with connect_to_existing(settings_of(given), out) as calls:
        page = await calls.call(
            "collection.documents",
            collection=given.name,
            search=given.search,
            limit=given.limit,
            cursor=given.cursor,
        )
    rows = [
        [each["key"], each["updatedAt"], cut(as_json(each["document"]), _DOCUMENT_WIDTH)]
        for each in page["documents"]
    ]
    out.answer(page, table(["KEY", "UPDATED", "DOCUMENT"], rows) if rows else "No documents.")
    tell_of_next_page(page, "collection documents", given, out, given.name, search=given.search)
    return FINE


@command(_NAME, Argument("key", "the document's key", metavar="KEY", type=text))
async def show(given: Namespace, out: Output) -> int:
    async with connect_to_existing(settings_of(given), out) as calls:
        found = await calls.call("collection.show", collection=given.name, key=given.key)
    out.answer(found, as_json(found["document"], indent=2))
    return FINE
