"""Parsing and display of database URLs and PostgreSQL connection strings."""

import re
from contextlib import suppress
from pathlib import Path

from sqlalchemy import URL, make_url
from sqlalchemy.exc import ArgumentError

from doorserver.utils.errors import RequestError

DATABASE_FILE = "doorserver.db"
POSTGRESQL_DRIVER = "postgresql+psycopg"
MISSING_DRIVER_MESSAGE = (
    "PostgreSQL needs its driver: install doorserver with the [postgres] extra."
)
_INVALID_URL_MESSAGE = (
    "A database URL is postgresql://USER:PASSWORD@HOST/NAME or sqlite:///FILE,"
    ' or a libpq string such as "host=HOST dbname=NAME". In a URL, write a password\'s @ as %40.'
)
_POSTGRESQL_SCHEME_PATTERN = re.compile(r"postgres(ql)?(\+\w+)?://")
_PASSWORD_PARAMETER_PATTERN = re.compile(r"password\s*=", re.IGNORECASE)


def build_sqlite_url(path: Path) -> URL:
    return URL.create("sqlite", database=str(path))


def parse_database_url(setting: str, data_dir: Path) -> URL:
    """Parse `setting` as a SQLite URL or a libpq connection string.

    An empty `setting` selects the default SQLite file. Relative SQLite paths are resolved against
    `data_dir`. Raise `RequestError`, without quoting `setting`, if it is invalid.
    """
    if not setting:
        return build_sqlite_url(data_dir / DATABASE_FILE)
    with suppress(ArgumentError, ValueError):
        url = make_url(setting)
        if url.get_backend_name() == "sqlite" and url.database and url.database != ":memory:":
            return build_sqlite_url(data_dir / url.database)
    return _parse_connection_string(setting)


def parse_listen_url(setting: str) -> URL | None:
    """Parse the setting `database.listen_url`. Return None if it is empty."""
    try:
        return _parse_connection_string(setting) if setting else None
    except RequestError as error:
        raise RequestError(
            f"The setting database.listen_url must name a PostgreSQL database. {error}"
        ) from None


def format_database_location(url: URL) -> str:
    """Return the SQLite path, or the PostgreSQL URL with its password hidden."""
    if url.get_backend_name() == "sqlite":
        return str(url.database)
    host_parameters = {name: value for name, value in url.query.items() if name in ("host", "port")}
    return url.set(drivername="postgresql", query=host_parameters).render_as_string()


def _parse_connection_string(setting: str) -> URL:
    if scheme := _POSTGRESQL_SCHEME_PATTERN.match(setting):
        remainder = setting[scheme.end() :]
        parameters = _parse_libpq_url(remainder)
        if parameters is None:
            parameters = _parse_sqlalchemy_url(remainder)
    elif re.match(r"\s*\w+\s*=", setting):
        parameters = _parse_with_libpq(setting)
    else:
        parameters = None
    if parameters is None:
        raise RequestError(_INVALID_URL_MESSAGE)
    host = port = None
    # A URL's authority holds one host name or address. Lists and paths stay in its query.
    if re.fullmatch(r"[\w.:-]+", parameters.get("host", "")):
        host = parameters.pop("host")
        if parameters.get("port", "").isdecimal():
            port = int(parameters.pop("port"))
    return URL.create(
        POSTGRESQL_DRIVER,
        username=parameters.pop("user", None),
        password=parameters.pop("password", None),
        host=host,
        port=port,
        database=parameters.pop("dbname", None),
        query=parameters,
    )


def _parse_with_libpq(text: str, **overrides: str) -> dict[str, str] | None:
    """Return the parameters of `text`, or None if it is invalid or could display a password."""
    try:
        from psycopg import ProgrammingError, conninfo
    except ImportError:
        raise RequestError(MISSING_DRIVER_MESSAGE) from None
    try:
        parameters = conninfo.conninfo_to_dict(conninfo.make_conninfo(text, **overrides))
    except (ProgrammingError, UnicodeError):  # its message may quote the password
        return None
    values = {name: str(value) for name, value in parameters.items()}
    # For example, libpq reads "user= password=x" as the user "password=x".
    has_misplaced_password = any(
        _PASSWORD_PARAMETER_PATTERN.search(value)
        for name, value in values.items()
        if not name.endswith("password")
    )
    if has_misplaced_password or not re.fullmatch("[0-9,]*", values.get("port", "")):
        return None
    return values


def _parse_libpq_url(remainder: str) -> dict[str, str] | None:
    """Parse the URL whose text after the scheme is `remainder`.

    Return None also if an unescaped @ would make part of a password the host or the database.
    """
    credentials = ""
    location = remainder
    if "@" in remainder.partition("/")[0]:
        credentials, _, location = remainder.partition("@")
    address, _, query = location.partition("?")
    if "@" in address or re.search(r"[?&]\w*password=", credentials):
        return None
    if re.search(r"(^|&)host=[^&:/]+:\d+(&|$)", query):  # SQLAlchemy's form, host=HOST:PORT
        return None
    return _parse_with_libpq(f"postgresql://{remainder}")


def _parse_sqlalchemy_url(remainder: str) -> dict[str, str] | None:
    """Parse a URL that libpq rejects and release 1.0 accepted, such as one with / in a password.

    Return None unless the extent of the password is certain.
    """
    if remainder.count("@") > 1 or _PASSWORD_PARAMETER_PATTERN.search(remainder):
        return None
    try:
        url = make_url(f"{POSTGRESQL_DRIVER}://{remainder}")
        _, parameters = url.get_dialect()().create_connect_args(url)
    except (ArgumentError, ValueError):
        return None
    return _parse_with_libpq("", **parameters)
