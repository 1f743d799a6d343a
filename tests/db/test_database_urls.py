"""Accepted forms of `database.url`, and redaction of its password."""

from contextlib import closing
from urllib.parse import quote

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict
from sqlalchemy import event, make_url, text

from doorserver.db.database import Database
from doorserver.db.urls import parse_database_url
from tests.support.ports import find_unused_port

DATABASE_PASSWORD = "hunter2"

# The test cluster uses trust authentication, so it accepts any password.
URL_TEMPLATES = [
    "postgres://{user}:{secret}@{host}:{port}/{name}",
    "postgresql://{user}@{host}:{port}/{name}?password={secret}",
    "postgresql://{user}:{secret}@{host}:{closed_port},{host}:{port}/{name}",
    "postgresql://{user}:{secret}@/{name}?host={host}:{closed_port}&host={host}:{port}",
    "postgresql://{user}:{secret}@:{port}/{name}?host={sockets}/none,{host}",
    "postgresql://{user}:{secret}@{encoded}:{port}/{name}",
    "postgresql://{user}:{secret}@{encoded}%2Fnone:{port},{encoded}:{port}/{name}",
    "host={host} port={port} dbname={name} user={user} password='{secret} \\' x'",
    "host={host},{host} port={closed_port},{port} dbname={name} user={user} password={secret}",
    "hostaddr={host},{host} port={closed_port},{port} dbname={name} user={user} password={secret}",
    " dbname = {name} host={sockets} port={port} user={user} password={secret}",
]


def format_url(template, url, socket_directory="/nowhere"):
    url = make_url(url)
    parts = {"user": url.username, "host": url.host, "port": url.port, "name": url.database}
    parts |= {"sockets": socket_directory, "encoded": quote(socket_directory, safe="")}
    return template.format(secret=DATABASE_PASSWORD, closed_port=find_unused_port(), **parts)


def test_each_url_form_connects_and_hides_password(postgres_board, postgres_url):
    board = postgres_board
    board.ensure_player("Ada")
    socket_directories = board.read(lambda db: db.scalar(text("SHOW unix_socket_directories")))
    for template in URL_TEMPLATES:
        board.update_settings(
            database={"url": format_url(template, postgres_url, socket_directories.split(",")[0])}
        )
        status = board.run_command("status", "--json")
        config_output = board.run_command("config", "show")
        assert (status.json["players"], config_output.exit_code) == (1, 0), template
        assert DATABASE_PASSWORD not in f"{status}{config_output}{board.installation.database}", (
            template
        )
        (board.data_dir / "doorserver.toml").chmod(0o644)
        assert "doorserver.toml" in board.run_command("check").stderr, template
        board.close()


@pytest.mark.parametrize(
    "template",
    [
        *URL_TEMPLATES,
        "postgresql://{user}:x@{secret}@{host}:{port}/{name}",
        "postgresql://{user}:x@{host}:{secret}@{host}:{port}/{name}",
        "postgresql://{user}:{secret}%@{host},{host}:{port}/{name}",
        "postgresql://{user}:{secret}@{host}:{port}/{name}?no_such_option=1",
        "host={host} port={port} password=x {secret}",
        "host={host} port={port} password='{secret}",
        "postgresql://{host}:{port}/{name}?password=a@{secret}",
        "postgresql://{host}:{port}?password=a@{secret}",
        "postgresql://{host}:{port}/{name}?password=a&{secret}=b",
        "postgresql://{host}:{port}/{name}?password=%@{secret}",
        "postgresql://{user}:x@{secret}/y@{host}:{port}/{name}",
        "postgresql://{user}:x@{secret}?y@{host}:{port}/{name}",
        "postgresql://{user}:{secret}/y@{host}:{port}/{name}",
        "postgresql://{user}:1/{secret}@{host}:{port}/{name}",
        "host={host} port={port} user= password={secret}",
        "host={host};password={secret} port={port}",
        "host={host} port=none password={secret}",
        "mysql://{user}:{secret}@{host}:{port}/{name}",
    ],
)
def test_connection_failure_does_not_show_password(board, template):
    unreachable_url = f"postgresql://door@127.0.0.1:{find_unused_port()}/door"
    board.update_settings(database={"url": format_url(template, unreachable_url)})
    output = board.run_command("status")
    assert output.exit_code != 0
    assert "database" in output.stderr
    assert "Traceback" not in output.stderr
    assert DATABASE_PASSWORD not in f"{output}{board.run_command('config', 'show')}"


class ConnectInterceptedError(Exception):
    pass


@pytest.mark.parametrize(
    ("setting", "expected"),
    [
        ("postgresql://u:p%40%25@db:6432/d", {"user": "u", "password": "p@%", "port": 6432}),
        ("postgresql://u:a/b?c#d,e:100%@db/d", {"password": "a/b?c#d,e:100%", "host": "db"}),
        ("postgresql+psycopg2://u@db/d", {"user": "u", "host": "db", "dbname": "d"}),
        ("postgresql:///d", {"dbname": "d", "host": None}),
        ("postgresql:///d?host=/run/pg&port=5433", {"host": "/run/pg", "port": "5433"}),
        ("postgresql:///d?host=a:1&host=b:2", {"host": "a,b", "port": "1,2"}),
        ("postgresql:///d?host=a,b&port=1,2", {"host": "a,b", "port": "1,2"}),
        ("postgresql://[::1]:5433/d", {"host": "::1", "port": 5433}),
        ("postgresql://[fe80::1%eth0]/d", {"host": "fe80::1%eth0"}),
        ("postgresql://db/d?options=-c%20search_path%3Dx", {"options": "-c search_path=x"}),
        ("postgresql://db/d?sslmode=require&service=s", {"sslmode": "require", "service": "s"}),
    ],
)
def test_release_1_0_url_gives_same_connection_parameters(tmp_path, setting, expected):
    parameters = capture_connection_parameters(tmp_path, setting)
    assert {name: parameters.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    "setting",
    [
        "postgresql://u@db/d?password=a+b",
        "postgresql://db/d?password=a@b",
        "postgresql://db:5433/d?user=u@x&password=a@b",
        "postgresql://u@db?password=a@b",
        "postgresql://u:a+b%2Fc?#@db/d%40x?application_name=a+b",
        "postgresql://u:p@db/d?user=v&host=other&dbname=e",
        "postgresql://a,b:2/d?ssl=true",
        "postgresql://%2Frun%2Fpg/d",
        "postgresql://",
        "host=@abstract dbname='a b' password='password=x'",
    ],
)
def test_connection_parameters_match_libpq(tmp_path, setting):
    expected = conninfo_to_dict(setting)
    parameters = capture_connection_parameters(tmp_path, setting)
    names = {"host", "port", "user", "password", "dbname", *expected}
    assert {name: str(parameters[name]) for name in names if name in parameters} == expected


def test_listen_url_is_validated_and_its_password_hidden(board):
    board.update_settings(database={"listen_url": f"host=db password={DATABASE_PASSWORD}"})
    output = board.run_command("config", "show")
    assert "postgresql://db" in output.stdout
    assert DATABASE_PASSWORD not in output.stdout
    board.update_settings(database={"listen_url": f"mysql://u:{DATABASE_PASSWORD}@db/d"})
    output = board.run_command("status")
    assert "database.listen_url must name a PostgreSQL database" in output.stderr
    assert DATABASE_PASSWORD not in output.stderr


def capture_connection_parameters(tmp_path, setting):
    """Return the arguments that psycopg would get for `setting`, without connecting."""

    def intercept_connect(_dialect, _record, _arguments, parameters):
        raise ConnectInterceptedError(parameters)

    with closing(Database(parse_database_url(setting, tmp_path))) as database:
        event.listen(database.engine, "do_connect", intercept_connect)
        with pytest.raises(ConnectInterceptedError) as error_info, database.connect():
            pass
    return error_info.value.args[0]


@pytest.mark.parametrize("encoding", ["LATIN1", "SQL_ASCII"])
def test_non_utf8_database_is_rejected_with_createdb_instructions(
    board, postgres_url, encoding, capfd
):
    cluster_url, _, name = postgres_url.rpartition("/")
    with psycopg.connect(f"{cluster_url}/postgres", autocommit=True) as connection:
        connection.execute(f"DROP DATABASE {name}")
        connection.execute(
            f"CREATE DATABASE {name} TEMPLATE template0 ENCODING '{encoding}' LOCALE 'C'"
        )
    board.ensure_player("Ada")
    outputs = [board.run_command("db", "copy", postgres_url)]
    board.update_settings(database={"url": postgres_url})
    outputs += [board.run_command("status"), board.run_command("db", "upgrade")]
    outputs.append(board.run_command("serve")._replace(stderr=capfd.readouterr().err))
    for output in outputs:
        assert output.exit_code != 0
        assert f"is in {encoding}" in output.stderr
        assert "createdb --encoding UTF8" in output.stderr
        assert "Traceback" not in output.stderr
    with psycopg.connect(postgres_url) as connection:
        assert connection.execute("SELECT to_regclass('players')").fetchone() == (None,)
