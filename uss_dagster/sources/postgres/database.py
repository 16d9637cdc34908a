"""Connections to PostgreSQL. No message quotes the URL, since it may hold a password."""

import re
from collections.abc import Iterator
from contextlib import closing, contextmanager

import psycopg2
from psycopg2.extensions import cursor as Cursor
from psycopg2.extensions import parse_dsn
from pydantic import SecretStr

from uss_dagster.errors import SettingsError, UnavailableError, UssError
from uss_dagster.settings.values import reveal

OLDEST_VERSION = 13
CONNECT_SECONDS = 10

_DEFAULTS = {
    "application_name": "uss-dagster",
    # A server that has vanished is noticed within half a minute.
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
}
# Values travel as text, so nothing in their spelling is left to the role's or the server's settings.
_SESSION = """
    SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL IntervalStyle = 'postgres';
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = 'hex'; SET LOCAL standard_conforming_strings = on;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = 0;
    SET LOCAL lock_timeout = '60s'; SET LOCAL jit = off
"""


class PostgresDatabase:
    def __init__(self, url: SecretStr, setting: str) -> None:
        """`setting` says, in messages, where the URL was given."""
        self._url = url
        self.setting = setting

    @contextmanager
    def transaction(self, *, read_only: bool = True, patience: int = CONNECT_SECONDS) -> Iterator[Cursor]:
        """One snapshot. It is rolled back unless the caller commits."""
        options = {**_DEFAULTS, "connect_timeout": str(patience), **self._options(), "client_encoding": "UTF8"}
        try:
            connection = psycopg2.connect(psycopg2.extensions.make_dsn(**options))
        except psycopg2.Error as error:
            raise UnavailableError(self._refusal(error)) from None
        with closing(connection), self.reporting():
            if connection.server_version < OLDEST_VERSION * 10000:
                raise UssError(f"{self.setting} names a server older than PostgreSQL {OLDEST_VERSION}. Upgrade it.")
            connection.set_session(isolation_level="REPEATABLE READ", readonly=read_only)
            cursor = connection.cursor()
            cursor.execute(_SESSION)
            yield cursor

    @contextmanager
    def reporting(self, doing: str = "") -> Iterator[None]:
        try:
            yield
        except psycopg2.Error as error:
            remedy = "Run it again."
            if error.pgcode == "55P03":
                remedy = "Another session holds a lock on it. Run it again when that has finished."
            elif not error.pgcode or error.pgcode[:2] in ("08", "57"):
                remedy = "The connection was lost. Check that the server is up, and run it again."
            kind = UssError if remedy == "Run it again." else UnavailableError
            raise kind(f"PostgreSQL failed{' ' + doing if doing else ''}: {cause(error)}. {remedy}") from None

    def _options(self) -> dict[str, str]:
        url = reveal(self._url, self.setting).strip()
        # SQLAlchemy's and JDBC's spellings of the scheme.
        url = re.sub(r"^(jdbc:)?postgres(ql)?(\+\w+)?://", "postgresql://", url, flags=re.IGNORECASE)
        try:
            options: dict[str, str] = parse_dsn(url)
        except (psycopg2.Error, ValueError):
            options = {}
        # After a stray @ or / the rest of a password passes for a host, a port or a database.
        stray = "@" in options.get("host", "") + options.get("dbname", "") and "://" in url
        if not options or stray or not re.fullmatch(r"[\d,]*", options.get("port", "")):
            raise SettingsError(
                f"{self.setting} is not a PostgreSQL URL. Write postgresql://user:password@host:5432/database, "
                "and in a password write @ as %40, / as %2F and % as %25."
            )
        return options

    def _refusal(self, error: psycopg2.Error) -> str:
        reason = cause(error)
        remedy = "Check that the server is running, and the host and port"
        if "password" in reason or "role " in reason or "pg_hba" in reason:
            remedy = "Check the user and the password"
        elif "database " in reason:
            remedy = "Check the database's name"
        return f"Cannot connect to PostgreSQL: {reason}. {remedy} in {self.setting}."


def cause(error: psycopg2.Error) -> str:
    lines = (error.diag.message_primary or str(error)).strip().splitlines()
    return " ".join((lines or [type(error).__name__])[0].split()).rstrip(".")
