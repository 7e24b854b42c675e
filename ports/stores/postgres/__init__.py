"""A PostgreSQL database that the workers of many hosts share. Needs the extra `postgres`."""

from ctrlflow.ports.stores.postgres.database import PostgresDatabase

__all__ = ["PostgresDatabase"]
