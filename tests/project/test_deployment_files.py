"""Tests of the configuration files for Docker, systemd, fail2ban and cron."""

import configparser
import re
import subprocess
from pathlib import Path

import pytest

from doorserver.hosting.door_config import DosDoor
from doorserver.hosting.runners.supervisor import SIGTERM_TIMEOUT_SECONDS
from doorserver.server.lifecycle import LISTENER_MODULES
from doorserver.settings import load_settings
from doorserver.utils.bundled import get_executable_path
from tests.support.external_programs import require_program

PROJECT_ROOT = Path(__file__).parents[2]
INSTALLED_EXECUTABLE = "/opt/doorserver/bin/doorserver"


def read_project_file(relative_path):
    return (PROJECT_ROOT / relative_path).read_text()


def load_docker_listeners(data_dir, **variables):
    environ = dict(re.findall(r"(DOORSERVER_\w+)=(\S+)", read_project_file("Dockerfile")))
    settings = load_settings(data_dir, environ=environ | variables)
    return {name: getattr(settings, name) for name in LISTENER_MODULES}


def test_image_binds_and_exposes_every_listener(tmp_path):
    listeners = load_docker_listeners(tmp_path).values()
    assert {listener.host for listener in listeners} == {"0.0.0.0"}
    exposed = re.search("^EXPOSE (.+)", read_project_file("Dockerfile"), re.M)[1].split()
    assert set(map(int, exposed)) == {listener.port for listener in listeners}


def test_configured_host_overrides_image_default(tmp_path):
    (tmp_path / "doorserver.toml").write_text('[rlogin]\nhost = "127.0.0.1"\n[tls]\nport = 992')
    listeners = load_docker_listeners(tmp_path, DOORSERVER_WEB__HOST="::")
    hosts = [listeners[name].host for name in ("rlogin", "web", "tls")]
    assert hosts == ["127.0.0.1", "::", "0.0.0.0"]


def test_published_ports_bind_ipv4_only():
    published = re.findall(r'- "(\S*\d:\d+)"', read_project_file("config/compose.yaml"))
    published += re.findall(
        r"-p (\S*\d:\d+)", read_project_file("docs/sysop/deployment.md").split("--ipv6")[0]
    )
    assert {ports.rsplit(":", 2)[0] for ports in published} == {"0.0.0.0", "127.0.0.1"}


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("config/compose.yaml", "stop_grace_period: "),
        ("config/systemd/doorserver.service", "TimeoutStopSec="),
        ("docs/sysop/deployment.md", "--stop-timeout "),
    ],
)
def test_stop_timeout_exceeds_longest_door_grace_period(name, setting):
    grace = DosDoor.model_json_schema()["properties"]["grace_seconds"]
    timeout_seconds = int(re.search(rf"{setting}(\d+)", read_project_file(name))[1])
    assert timeout_seconds > grace["maximum"] + SIGTERM_TIMEOUT_SECONDS


def test_jail_blocks_every_port_except_rlogin_and_connect(tmp_path):
    jail = configparser.ConfigParser()
    jail.read_string(read_project_file("config/fail2ban/jail.d/doorserver.conf"))
    listeners = load_docker_listeners(tmp_path)
    ports = {listeners[name].port for name in set(LISTENER_MODULES) - {"rlogin", "connect"}}
    assert set(map(int, jail["doorserver"]["port"].split(","))) == ports | {23, 992}


@pytest.mark.parametrize("status", [0, 1])
def test_cron_job_prints_output_only_on_failure(tmp_path, status):
    fake_executable = tmp_path / "doorserver"
    fake_executable.write_text(f"#!/bin/sh\necho Shuffled; echo 'Sealing: 50%' >&2; exit {status}")
    fake_executable.chmod(0o755)
    *lines, job = read_project_file("config/doorserver.cron").splitlines()
    assert "MAILTO=root" in lines  # the default recipient is the service's user
    assert "%" not in job  # cron truncates a command at %
    command = job.split(maxsplit=6)[6].replace(INSTALLED_EXECUTABLE, str(fake_executable))
    result = subprocess.run(["/bin/sh", "-c", command], capture_output=True, text=True)
    failure = "doorserver maintain failed with status 1: Shuffled\nSealing: 50%\n"
    assert result.stdout + result.stderr == (failure if status else "")


def test_units_pass_systemd_analyze_verify(tmp_path):
    units = [tmp_path / unit.name for unit in PROJECT_ROOT.glob("config/systemd/*")]
    for unit in units:
        unit.write_text(
            read_project_file(f"config/systemd/{unit.name}").replace(
                INSTALLED_EXECUTABLE, get_executable_path()
            )
        )
    command = [require_program("systemd-analyze"), "verify", *units]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "doorserver" not in result.stderr  # an unknown key only causes a warning
