"""A real PgBouncer in transaction mode, on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from sqlalchemy import make_url

from tests.support.external_programs import require_program
from tests.support.ports import find_unused_port, wait_until_listening

# Each transaction gets the least recently used server connection, with its session state reset, so
# code that depends on session state fails deterministically.
CONFIG_TEMPLATE = """
[databases]
{url.database} = host={url.host} port={url.port} user={url.username} {password}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
server_reset_query_always = 1
"""


@contextmanager
def run_pgbouncer(database_url):
    """Run PgBouncer in front of `database_url`, and yield the URL that connects through it."""
    command = [
        shutil.which("pgbouncer", path="/usr/sbin") or require_program("pgbouncer"),
        "--quiet",
    ]
    url = make_url(database_url)
    port = find_unused_port()
    password = f"password={url.password}" if url.password else ""
    with tempfile.TemporaryDirectory() as directory:
        config_path = Path(directory) / "pgbouncer.ini"
        config_path.write_text(CONFIG_TEMPLATE.format(url=url, port=port, password=password))
        if os.geteuid() == 0:  # PgBouncer refuses to run as root
            shutil.chown(directory, "nobody")
            command += ["--user", "nobody"]
        with subprocess.Popen([*command, config_path]) as process:
            try:
                wait_until_listening(port, process)
                yield f"postgresql://{url.username}@127.0.0.1:{port}/{url.database}"
            finally:
                process.kill()
