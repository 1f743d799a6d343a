"""A real HAProxy with the shipped `config/haproxy.cfg`, on loopback."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support.external_programs import require_program
from tests.support.ports import find_unused_port, wait_until_listening

CONFIG_PATH = Path(__file__).parents[2] / "config" / "haproxy.cfg"
SHIPPED_PORTS = {"telnet": 2323, "web": 8023}


@contextmanager
def run_haproxy(directory, first_server_ports, second_server_ports):
    """Run HAProxy in front of two servers, and yield its own ports by listener name."""
    program = shutil.which("haproxy", path="/usr/sbin") or require_program("haproxy")
    config = CONFIG_PATH.read_text().replace(" resolvers system init-addr", " init-addr")
    proxy_ports = {}
    for listener, shipped_port in SHIPPED_PORTS.items():
        proxy_ports[listener] = find_unused_port()
        config = config.replace(f"bind :{shipped_port}", f"bind 127.0.0.1:{proxy_ports[listener]}")
        for host, ports in (("door", first_server_ports), ("door2", second_server_ports)):
            config = config.replace(
                f" {host}:{shipped_port}", f" 127.0.0.1:{ports[listener]} port {ports['web']}"
            )
    config_path = directory / "haproxy.cfg"
    config_path.write_text(config.replace("resolvers system\n    parse-resolv-conf\n", ""))
    with subprocess.Popen([program, "-db", "-q", "-f", config_path]) as process:
        try:
            wait_until_listening(proxy_ports["web"], process)
            yield proxy_ports
        finally:
            process.kill()
