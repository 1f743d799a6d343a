"""The questions of `hosted add`. Each answer is validated as the door's file would be."""

import asyncio
import getpass
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

from doorserver.cli.console import print_stderr, prompt_line, require_confirmation
from doorserver.hosting.autodetect import detect_door
from doorserver.hosting.door_config import MAX_NAME_LENGTH
from doorserver.hosting.door_loader import InvalidDoorSettingError, build_door
from doorserver.hosting.runners.remote import (
    CONNECT_TIMEOUT_SECONDS,
    derive_board_tag,
    translate_network_errors,
)
from doorserver.settings import Settings
from doorserver.settings.loader import TomlTable
from doorserver.utils.errors import RequestError

_DEFAULT_PORTS = {"rlogin": 513, "telnet": 23, "doorparty": 2022}
SOURCE_HELP = "a directory, an archive, or a link such as rlogin://doors.example.org"


class DoorWizard:
    """Prompts for a door's settings. With `accept_defaults`, it prompts only for secrets."""

    def __init__(self, settings: Settings, code: str, accept_defaults: bool) -> None:
        self._settings = settings
        self._code = code
        self._accept_defaults = accept_defaults
        self._answers: TomlTable = {
            "name": code.replace("-", " ").replace("_", " ").title()[:MAX_NAME_LENGTH]
        }

    def read_source(self) -> str:
        source = self._read_answer(f"Where is the door? Give {SOURCE_HELP}", "")
        if not source:
            raise RequestError(f"Nothing was added. Give {SOURCE_HELP}.")
        return source

    def collect_remote_settings(self, link: str) -> TomlTable:
        self._configure_remote_door(link)
        return self._prompt_for_labels("")

    def collect_local_settings(self, directory: Path, detected_name: str) -> TomlTable:
        self._configure_local_door(directory)
        return self._prompt_for_labels(detected_name)

    def _prompt_for_labels(self, detected_name: str) -> TomlTable:
        self._prompt_for_field("name", "Its name", detected_name or self._answers["name"])
        self._prompt_for_field("description", "A line about it", "")
        return self._answers

    def _configure_local_door(self, path: Path) -> None:
        detected = detect_door(path, self._code)
        # The command is a placeholder, so that the directory can be validated before prompting.
        self._answers |= {"kind": detected.kind, "directory": str(path), "command": ["true"]}
        self._validate_answers()
        self._prompt_for_field("kind", "Is it native or dos", detected.kind)
        if self._answers["kind"].lower() == "dos":
            self._prompt_for_field(
                "command", "The DOS line that starts it", detected.program.upper()
            )
            self._prompt_for_field("drop_file", "The drop file that it reads", detected.drop_file)
            self._answers["lock_files"] = ["INUSE.FLG"]
            setup_command = detected.setup_program.upper()
        else:
            command = (
                f"{shlex.quote(f'./{detected.program}')} {{drop_file}}" if detected.program else ""
            )
            self._prompt_for_field("command", "The command that starts it", command)
            self._prompt_for_field("drop_file", "The drop file that it reads", detected.drop_file)
            self._prompt_for_field("io", "Does it use a pty or a socket", "pty")
            setup_command = f"./{detected.setup_program}"
        if detected.setup_program:
            self._answers["setup"] = [setup_command]

    def _configure_remote_door(self, link: str) -> None:
        try:
            url = urlsplit(link)
            port = url.port or _DEFAULT_PORTS.get(url.scheme, 1)
        except ValueError as error:
            raise RequestError(f"That link cannot be read: {error}.") from None
        if url.scheme not in _DEFAULT_PORTS or not url.hostname:
            raise RequestError("A link is rlogin://HOST, telnet://HOST or doorparty://HOST.")
        self._answers |= {"kind": "remote", "host": url.hostname, "port": port}
        self._answers["protocol"] = "rlogin"  # placeholder that validates without credentials
        self._prompt_for_field(
            "tag", "This board's tag there", derive_board_tag(self._settings.board.name)
        )
        if url.scheme == "rlogin":
            self._prompt_for_field(
                "secret", "This board's secret there, if it has one", "", hidden=True
            )
        elif url.scheme == "doorparty":
            self._prompt_for_field("username", "This board's user name there", url.username or "")
            self._prompt_for_field("password", "Its password", "", hidden=True)
            self._answers["host_key"] = self._confirm_host_key(url.hostname, port)
        self._answers["protocol"] = url.scheme

    def _confirm_host_key(self, host: str, port: int) -> str:
        """Fetch the SSH host key, and return it once the sysop confirms its fingerprint."""
        from doorserver.hosting.runners.doorparty import fetch_host_key

        with translate_network_errors(host, port):
            fetch_with_timeout = asyncio.wait_for(
                fetch_host_key(host, port), CONNECT_TIMEOUT_SECONDS
            )
            key, fingerprint = asyncio.run(fetch_with_timeout)
        print_stderr(f"The key of {host} is {fingerprint}.")
        require_confirmation("Is that the key that its sysop publishes?", self._accept_defaults)
        return key

    def _prompt_for_field(
        self, key: str, question: str, default: str, *, hidden: bool = False
    ) -> None:
        """Prompt for the setting `key`, and repeat after an invalid answer if interactive."""
        while True:
            try:
                self._store_answer(key, self._read_answer(question, default, hidden=hidden))
                self._validate_answers()
                return
            except InvalidDoorSettingError as error:
                if self._accept_defaults or not sys.stdin.isatty():
                    raise RequestError(f"Nothing was added: {error}") from None
                print_stderr(str(error))

    def _store_answer(self, key: str, reply: str) -> None:
        self._answers.pop(key, None)
        if key == "command" and self._answers["kind"].lower() == "native":
            try:
                self._answers[key] = shlex.split(reply)
            except ValueError:
                raise InvalidDoorSettingError(
                    key, "the command has a quote that is not closed."
                ) from None
        elif reply:
            self._answers[key] = [reply] if key == "command" else reply

    def _validate_answers(self) -> None:
        build_door(self._settings, self._code, self._answers)

    def _read_answer(self, question: str, default: str, *, hidden: bool = False) -> str:
        if self._accept_defaults and not hidden:
            return default
        prompt = f"{question} [{default}]: " if default else f"{question}: "
        if hidden and sys.stdin.isatty():
            return getpass.getpass(prompt)
        return prompt_line(prompt) or default
