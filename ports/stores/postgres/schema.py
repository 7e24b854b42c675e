"""Creates and upgrades the schema `ctrlflow`, which holds all that is ours in a database."""

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.ports.stores.database import schema_scripts, too_new
from ctrlflow.ports.stores.postgres.session import Connection

_TABLES = """
SELECT relname FROM pg_class JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = 'ctrlflow'
"""
# In a block, since CREATE SCHEMA IF NOT EXISTS needs a privilege that the owner of a given schema may lack.
_CREATE = """
DO $$ BEGIN
    IF NOT EXISTS (SELECT 1 FROM pg_namespace WHERE nspname = 'ctrlflow') THEN CREATE SCHEMA ctrlflow; END IF;
END $$
"""


async def read_version(connection: Connection, place: str) -> int:
    """0 if there is no store yet."""
    tables = {name for (name,) in await connection.fetch(_TABLES)}
    if not tables:
        return 0
    if not {"format", "leases"} <= tables:
        message = f"The schema ctrlflow in {place} holds another program's tables. Name another database."
        raise CtrlflowError("store-unusable", message)
    version: int = await connection.fetchval("SELECT version FROM ctrlflow.format")
    if version > (known := len(schema_scripts("postgres"))):
        raise too_new(place, version, known)
    return version


async def migrate(connection: Connection, place: str) -> None:
    """Bring the schema up to date, one whole version at a time. Others may be doing the same."""
    scripts = schema_scripts("postgres")
    if (encoding := connection.get_settings().server_encoding) != "UTF8":
        message = f"The database {place} is in {encoding}. Make one with `createdb -E UTF8 -T template0`."
        raise CtrlflowError("store-unusable", message)
    await connection.execute("SET lock_timeout = 0")
    while True:
        async with connection.transaction():
            await connection.execute("SELECT pg_advisory_xact_lock(1668572780, 0)")
            version = await read_version(connection, place)
            if version == len(scripts):
                return
            await connection.execute(_CREATE)
            await connection.execute(f"{scripts[version]}; UPDATE format SET version = {version + 1}")
