"""The `[[install]]` steps of a door profile, which prepare a newly unpacked door for play."""

import asyncio
import re
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import AfterValidator, ConfigDict, Field, ValidationError

from doorserver.hosting.archives import ArchiveExtractor
from doorserver.hosting.door_config import (
    CommandArgument,
    Cycles,
    DosDoor,
    LocalDoor,
    PromptResponse,
    RelativePattern,
)
from doorserver.hosting.sandbox import find_paths_ignoring_case, has_untrusted_symlink
from doorserver.hosting.scripted_run import override_cycles, run_scripted_command
from doorserver.services.installation import Installation
from doorserver.settings.loader import describe_validation_error
from doorserver.settings.sections import NonNegativeInteger, PositiveInteger, Section
from doorserver.terminal.charsets import Charset
from doorserver.utils.errors import RequestError, format_suggestion

_PLACEHOLDER_NAMES = ("node", "board_name")
_PLACEHOLDER_PATTERN = re.compile(r"(?<!\$)\{([a-z_]+)\}")
_PROGRAM_SUFFIXES = (".exe", ".com", ".ovr", ".ovl", ".dll")
_PROGRAM_SIGNATURES = (b"\x7fELF", b"MZ")


def _validate_template(text: str) -> str:
    for name in _PLACEHOLDER_PATTERN.findall(text):
        if name not in _PLACEHOLDER_NAMES:
            raise ValueError(
                f"there is no placeholder {{{name}}}, only {{node}} and {{board_name}}"
            )
    return text


_Template = Annotated[str, AfterValidator(_validate_template)]
_PathTemplate = Annotated[RelativePattern, AfterValidator(_validate_template)]


@dataclass(frozen=True)
class InstallContext:
    """The door that is being installed. Its `nodes` is the count that its profile allows."""

    installation: Installation
    door: LocalDoor
    extractor: ArchiveExtractor

    def resolve_path(self, relative_path: str) -> Path:
        """Return `relative_path` in the door's directory, in the case of any existing file."""
        path = self.door.directory
        for segment in PurePosixPath(relative_path).parts:
            path = next(iter(find_paths_ignoring_case(path, segment)), path / segment)
        if has_untrusted_symlink(path, [self.door.directory]):
            raise RequestError(f"{relative_path} is a symbolic link.")
        return path

    def find_file(self, relative_path: str) -> Path:
        path = self.resolve_path(relative_path)
        if not path.is_file():
            raise RequestError(f"The door has no file {relative_path}.")
        return path

    def expand_nodes(self, path_template: str) -> Iterator[tuple[str, int]]:
        """Yield the path and number of each node, or of node 1 if there is no `{node}`."""
        node_count = self.door.nodes if "{node}" in path_template else 1
        for node in range(1, node_count + 1):
            yield path_template.replace("{node}", str(node)), node

    def render_text(self, template: str, node: int) -> bytes:
        """Return `template` in the door's encoding, with its placeholders substituted."""
        values = {"node": str(node), "board_name": self.installation.settings.board.name}
        text = _PLACEHOLDER_PATTERN.sub(lambda match: values[match[1]], template)
        return Charset.CP437.encode_text(text) if self.door.encoding == "cp437" else text.encode()

    def write_file(self, relative_path: str, contents: bytes) -> None:
        """Create or replace a data file. Raise `RequestError` if it is a program."""
        path = self.resolve_path(relative_path)
        if path.suffix.lower() in _PROGRAM_SUFFIXES or (
            path.is_file() and path.read_bytes().startswith(_PROGRAM_SIGNATURES)
        ):
            raise RequestError(f"{relative_path} is a program, which a profile may not change.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents)


class InstallStep(Section):
    model_config = ConfigDict(str_strip_whitespace=False)

    if_exists: RelativePattern | None = None
    unless_exists: RelativePattern | None = None

    def is_needed(self, context: InstallContext) -> bool:
        if self.if_exists and not context.resolve_path(self.if_exists).exists():
            return False
        return not (self.unless_exists and context.resolve_path(self.unless_exists).exists())

    @abstractmethod
    def apply(self, context: InstallContext) -> None: ...


class _WriteStep(InstallStep):
    """Writes a text file."""

    write: _PathTemplate
    lines: tuple[_Template, ...] = ()

    def apply(self, context: InstallContext) -> None:
        line_ending = "\r\n" if isinstance(context.door, DosDoor) else "\n"
        template = "".join(line + line_ending for line in self.lines)
        for path, node in context.expand_nodes(self.write):
            context.write_file(path, context.render_text(template, node))


class _EditStep(InstallStep):
    """Replaces each line of a text file that starts with a key of `replace_lines`."""

    edit: _PathTemplate
    replace_lines: dict[str, _Template]

    def apply(self, context: InstallContext) -> None:
        for path, node in context.expand_nodes(self.edit):
            contents = context.find_file(path).read_bytes()
            for prefix, template in self.replace_lines.items():
                pattern = rb"(?im)^" + re.escape(context.render_text(prefix, node)) + rb"[^\r\n]*"
                first_part, *other_parts = re.split(pattern, contents)
                if not other_parts:
                    raise RequestError(f"{path} has no line that starts with {prefix!r}.")
                contents = context.render_text(template, node).join([first_part, *other_parts])
            context.write_file(path, contents)


class _PatchStep(InstallStep):
    """Overwrites bytes in a binary settings file."""

    patch: _PathTemplate
    offset: NonNegativeInteger
    text: _Template
    if_size: PositiveInteger | None = None  # in bytes; it identifies the layout that `offset` suits

    def apply(self, context: InstallContext) -> None:
        for path, node in context.expand_nodes(self.patch):
            if self.if_size and not _has_size(context.resolve_path(path), self.if_size):
                continue
            contents = bytearray(context.find_file(path).read_bytes())
            data = context.render_text(self.text, node)
            end_offset = self.offset + len(data)
            if end_offset > len(contents):
                raise RequestError(
                    f"{path} has {len(contents):,} bytes, and the patch ends at {end_offset:,}."
                )
            contents[self.offset : end_offset] = data
            context.write_file(path, bytes(contents))


def _has_size(path: Path, size_bytes: int) -> bool:
    return path.is_file() and path.stat().st_size == size_bytes


class _CopyStep(InstallStep):
    """Copies a data file."""

    copy_from: RelativePattern
    to: _PathTemplate

    def apply(self, context: InstallContext) -> None:
        for path, _ in context.expand_nodes(self.to):
            context.write_file(path, context.find_file(self.copy_from).read_bytes())


class _UnpackStep(InstallStep):
    """Extracts an inner archive, by default into the door's directory."""

    unpack: RelativePattern
    to: RelativePattern | None = None

    def apply(self, context: InstallContext) -> None:
        context.extractor.extract(
            context.find_file(self.unpack), context.resolve_path(self.to or "")
        )


class _RunStep(InstallStep):
    """Runs a command in the door's sandbox, and answers its prompts."""

    run: tuple[CommandArgument, ...] = Field(min_length=1)
    responses: tuple[PromptResponse, ...] = ()
    cycles: Cycles | None = None

    def apply(self, context: InstallContext) -> None:
        door = override_cycles(context.door, self.cycles)
        asyncio.run(run_scripted_command(context.installation, door, self.run, self.responses))
        # DOS reports no exit status, so the command's result is the only evidence of success.
        if self.unless_exists and self.is_needed(context):
            raise RequestError(f"The command {self.run[0]!r} did not create {self.unless_exists}.")


_STEP_CLASSES_BY_ACTION: dict[str, type[InstallStep]] = {
    "write": _WriteStep,
    "edit": _EditStep,
    "patch": _PatchStep,
    "copy_from": _CopyStep,
    "unpack": _UnpackStep,
    "run": _RunStep,
}


def parse_install_step(table: Any) -> InstallStep:
    """Return the step that the `[[install]]` `table` describes, or raise `ValueError`."""
    actions = [key for key in _STEP_CLASSES_BY_ACTION if isinstance(table, dict) and key in table]
    if len(actions) != 1:
        raise ValueError(f"it needs exactly one of {', '.join(_STEP_CLASSES_BY_ACTION)}")
    step_class = _STEP_CLASSES_BY_ACTION[actions[0]]
    for key in table:
        if key not in step_class.model_fields:
            hint = format_suggestion(key, step_class.model_fields)
            raise ValueError(f"a {actions[0]} step has no setting {key}.{hint}")
    try:
        return step_class.model_validate(table)
    except ValidationError as validation_error:
        error = validation_error.errors()[0]
    key = error["loc"][0]
    if error["type"] == "missing" and len(error["loc"]) == 1:
        raise ValueError(f"a {actions[0]} step needs {key}")
    reason = describe_validation_error(error, step_class)
    raise ValueError(f"{key} cannot be {error['input']!r}: {reason}")
