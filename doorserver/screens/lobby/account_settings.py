"""The parts of Settings that change how a player logs in: password, recovery code and SSH keys."""

import re

from doorserver.accounts.passwords import MAX_PASSWORD_LENGTH
from doorserver.accounts.player_info import PlayerInfo, RecoveryCodeStatus
from doorserver.accounts.ssh_keys import MAX_KEY_INPUT_LENGTH, SshKey, parse_public_keys
from doorserver.connection import FieldKind
from doorserver.screens.common import BACK_KEYS, ask_confirmation
from doorserver.screens.form import CANCEL_KEY, Form, FormCancelledError, read_line
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.lobby.recovery_reminder import load_recovery_message, set_unconfirmed_code
from doorserver.screens.login.title_screen import prompt_new_password
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedMenuChoice, take_saved_choice
from doorserver.terminal import colours as c
from doorserver.terminal.keys import ENTER
from doorserver.terminal.line_editor import LineEditor
from doorserver.ui import Entry, Field, Key, Menu, Message, Panel, Screen, Stack, Text
from doorserver.utils.errors import RequestError

_PANEL_WIDTH = 63
_KEY_FIELD_WIDTH = 50
_SHOWN_FINGERPRINT_LENGTH = 19
_BLOCK_MARKER_PATTERN = re.compile(r"--- ?(?:BEGIN|END) ")
_PASSWORD_CHANGE_NOTE = Text(
    "A new password replaces your recovery code, removes your SSH keys and signs out every browser."
)
_RECOVERY_CODE_NOTE = Text(
    "If you forget your password, type your recovery code in its place. The board cannot show your"
    " code again, so this makes a new one, and the old one stops working.",
    c.WHITE,
)
_PASTE_INSTRUCTIONS = Text(
    "Paste your public key, and press Enter. It is in a file such as ~/.ssh/id_ed25519.pub, or at"
    " the top of PuTTYgen's window.",
    c.WHITE,
)


async def change_password(session: PlayerSession) -> Message:
    screen = Screen("SETTINGS", "Change password", session.handle)
    form = Form(session.caller, screen, field_count=3, below=_PASSWORD_CHANGE_NOTE)
    try:
        player = await _prompt_current_password(session, form, "Old password:")
        password = await prompt_new_password(form, "New password:")
    except FormCancelledError:
        return Message("Your password is unchanged.")
    await session.services.authenticator.change_password(player, password)
    session.recovery_code_status = RecoveryCodeStatus.MISSING
    code_message = await load_recovery_message(session)
    return Message.good(f"{code_message.text} Your password has been changed.".lstrip())


async def replace_recovery_code(session: PlayerSession) -> Message:
    screen = Screen("SETTINGS", "Recovery code", session.handle)
    form = Form(session.caller, screen, above=_RECOVERY_CODE_NOTE)
    try:
        player = await _prompt_current_password(session, form, "Password:")
    except FormCancelledError:
        return Message("Your recovery code is unchanged.")
    code = await session.services.authenticator.replace_recovery_code(player)
    set_unconfirmed_code(session, code)
    return await load_recovery_message(session)


async def show_ssh_keys(session: PlayerSession) -> Message:
    """List the player's keys, with keys to add and remove them, until the player leaves."""
    authenticator = session.services.authenticator
    message = Message()
    while True:
        player = await authenticator.find_player(session.handle)
        ssh_keys = player.ssh_keys if player else ()
        keys_by_digit = {str(number): key for number, key in enumerate(ssh_keys, 1)}
        screen = _build_key_list(session, keys_by_digit, message)
        choice = take_saved_choice(session.screen_stack, ["a"])
        if not choice:
            accepted_keys = ["a", *keys_by_digit, *BACK_KEYS]
            choice = await wait_for_choice(session.caller, screen, accepted_keys)
        if choice in BACK_KEYS:
            return Message()
        message = Message()
        if choice == "a":
            with session.screen_stack.track(SavedMenuChoice(key=choice)):
                message = await _add_keys(session)
        elif await ask_confirmation(session.caller, screen, f"Remove key {choice}?"):
            await authenticator.remove_ssh_key(session.player_id, keys_by_digit[choice])
            message = Message.good("That key has been removed.")


def _build_key_list(
    session: PlayerSession, keys_by_digit: dict[str, SshKey], message: Message
) -> Screen:
    entries = [
        Entry(
            digit, f"Remove {key.label}", key.comment, key.fingerprint[:_SHOWN_FINGERPRINT_LENGTH]
        )
        for digit, key in keys_by_digit.items()
    ]
    footer_keys = [Key("A", "add a key")]
    if entries:
        footer_keys.append(Key("/".join(keys_by_digit), "remove"))
    body = [
        Text("With one of these keys, SSH needs no password. Your handle is the user name."),
        Panel("", [Menu(entries) if entries else Text("You have no SSH keys.")], spaced=True),
    ]
    footer_keys.append(Key("Q", "back"))
    return Screen("SETTINGS", "SSH keys", session.handle, body, message, footer_keys)


async def _add_keys(session: PlayerSession) -> Message:
    form = Form(session.caller, Screen("SETTINGS", "Add an SSH key", session.handle))
    try:
        player = await _prompt_current_password(session, form, "Password:")
        message = Message()
        while True:
            try:
                new_keys = parse_public_keys(await _read_pasted_text(session, message))
                break
            except RequestError as error:
                message = Message.bad(str(error))
        await session.services.authenticator.add_ssh_keys(player, new_keys)
    except FormCancelledError:
        return Message("No key was added.")
    except RequestError as error:
        return Message.bad(str(error))
    return Message.good("That key has been added." if len(new_keys) == 1 else "Keys added.")


async def _read_pasted_text(session: PlayerSession, message: Message) -> str:
    """Read one or more lines, and return them as one. Raise `FormCancelledError` on Esc.

    A terminal without bracketed paste sends Enter for each line break. Enter therefore ends the
    text only if no input follows it. Between a BEGIN line and its END line, it takes an empty line.
    """
    caller = session.caller
    editor = LineEditor(MAX_KEY_INPUT_LENGTH)

    def build_screen() -> Screen:
        field = Field.from_editor("Key:", editor, width=_KEY_FIELD_WIDTH)
        body = [Stack([_PASTE_INSTRUCTIONS], width=_PANEL_WIDTH), Panel("", [field], _PANEL_WIDTH)]
        footer_keys = [Key("Enter", "add it", spoken=""), CANCEL_KEY]
        caption = "Add an SSH key"
        return Screen("SETTINGS", caption, session.handle, body, message, footer_keys, middle=True)

    while (text := await read_line(caller, build_screen, editor)) is not None:
        while (next_key := await caller.read_key(0, FieldKind.LINE)) == ENTER:
            pass
        is_block_open = len(_BLOCK_MARKER_PATTERN.findall(text)) % 2 == 1
        is_line_empty = text.endswith(" ")
        if next_key is None and (is_line_empty or not is_block_open):
            return text
        editor.handle_key(" ")
        if next_key:
            editor.handle_key(next_key)
    raise FormCancelledError


async def _prompt_current_password(session: PlayerSession, form: Form, label: str) -> PlayerInfo:
    """Prompt on `form` until the password is correct, and return the player as read then."""
    caller = session.caller
    verified_player: PlayerInfo | None = None

    async def verify_password(entered_password: str) -> None:
        nonlocal verified_player
        verified_player = await session.services.authenticator.verify_credentials(
            session.handle, entered_password, caller.address, caller.transport
        )
        if verified_player is None or verified_player.id != session.player_id:
            raise RequestError("That is not your password.")

    await form.prompt_field(label, MAX_PASSWORD_LENGTH, verify_password, secret=True)
    assert verified_player
    return verified_player
