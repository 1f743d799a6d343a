"""The title screen, with login and sign-up."""

from dataclasses import dataclass, field, replace
from functools import partial

from doorserver.accounts.passwords import (
    MAX_PASSWORD_LENGTH,
    MIN_PASSWORD_LENGTH,
    validate_password,
)
from doorserver.accounts.player_info import PlayerInfo
from doorserver.accounts.players import MAX_HANDLE_LENGTH, fold_handle, normalize_handle
from doorserver.connection import Caller
from doorserver.screens.artwork import render_title_art
from doorserver.screens.common import ask_confirmation, build_registration_widget, show_message
from doorserver.screens.form import Form, FormCancelledError, read_line
from doorserver.screens.sysop_art import fit_art_to_viewport, show_fullscreen_art
from doorserver.services.container import Services
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import HEIGHT, Canvas
from doorserver.terminal.line_editor import LineEditor
from doorserver.terminal.text import shorten
from doorserver.tournament.registration import RegistrationInfo
from doorserver.ui import (
    REPEAT_KEY,
    Art,
    Columns,
    Field,
    Key,
    Message,
    Presentation,
    Rule,
    Screen,
    Stack,
    Text,
    Widget,
    Worded,
)
from doorserver.utils.errors import RequestError, StorageError

MAX_INVITE_CODE_LENGTH = 20
# Allows for a handle with a board's tag, and for typing errors.
MAX_HANDLE_INPUT_LENGTH = 40
MAX_LOGIN_ATTEMPTS = 5

_FIELD_WIDTH = 25
_FIELD_INDENT = 31
_SIDE_BY_SIDE_FIELD_INDENT = 11
_MAX_QUOTED_HANDLE_LENGTH = 24
# Custom art that is taller than this replaces the board's name.
_COMPACT_ART_MAX_ROWS = 15
# Custom art that is taller than this is shown full screen first, and then cropped.
_INLINE_ART_MAX_ROWS = 20
_TITLE_KEYS = (
    Key("Enter", "log in", spoken=""),
    Key("NEW", "as the handle, to sign up", spoken=""),
    Key("WORDS", "for a screen reader", spoken=""),
)
_SIGNUP_INTRODUCTION = (
    "Everyone here plays the same deals, so the standings show who played them best."
    " Choose the handle that they will know you by."
)
_DOORS_ONLY_SIGNUP_INTRODUCTION = "Choose the handle that the other players will know you by."
_RECOVERY_HINT = Message("If you have forgotten your password, type your recovery code instead.")
_RECOVERY_INTRODUCTION = (
    "That was your recovery code. Choose a new password, and you will get a new code."
    " This also removes your SSH keys, and signs out your browsers."
)
_UNENCRYPTED_WARNING = (
    "Plain {} does not encrypt passwords, so anyone on the way can read this one."
    " Pick one that you use nowhere else."
)


@dataclass(slots=True)
class _TitleScreen:
    """The title screen's content, including the fields that have been completed."""

    caller: Caller
    board_name: str
    art: Canvas | None
    registration: RegistrationInfo | None
    has_card_games: bool
    message: Message = field(default_factory=Message)
    contact: str = ""
    has_failed: bool = False  # an earlier attempt in this call was rejected
    fields: list[Field] = field(default_factory=list)

    async def prompt_field(self, label: str, secret: bool = False) -> str | None:
        """Read the handle or, if `secret` is true, the password. Return None on Esc."""
        editor = LineEditor(
            MAX_PASSWORD_LENGTH if secret else MAX_HANDLE_INPUT_LENGTH, is_secret=secret
        )

        def build_field() -> Field:
            return Field.from_editor(label, editor, width=_FIELD_WIDTH, indent=_FIELD_INDENT)

        value = await read_line(
            self.caller,
            lambda: self.build_screen(build_field()),
            editor,
            allow_commands=secret,
            is_screen_static=True,
        )
        self.fields.append(replace(build_field(), cursor=None))
        self.message = Message()
        return value

    def enable_words_mode(self) -> None:
        self.caller.display.set_words_override()
        self.message = Message(
            "Words are on for this call. Presentation, in Settings, keeps them on."
        )

    def build_screen(self, *active_fields: Field) -> Screen:
        art = fit_art_to_viewport(self.caller, self.art)
        # Pad to two fields, so that the layout does not move when the password field appears.
        fields = [*self.fields, *active_fields, Field(""), Field("")][:2]
        contact_text = f"For help: {self.contact}" if self.contact else ""
        contact = Text(contact_text, c.LIGHT_CYAN, centre=True)
        registration: Widget = Text("")
        if self.has_card_games or self.registration:  # registering affects only card games
            registration = build_registration_widget(self.registration)
        body: list[Widget]
        if art and art.height > _COMPACT_ART_MAX_ROWS:
            art_rows = _INLINE_ART_MAX_ROWS - 1 if self.contact else _INLINE_ART_MAX_ROWS
            art = art.crop_rows(max(0, art.height - HEIGHT), art_rows)
            fields = [replace(widget, indent=_SIDE_BY_SIDE_FIELD_INDENT) for widget in fields]
            body = [Art(art), contact, registration, Columns(fields)]
        else:
            body = [
                Art(art, *render_title_art(self.caller.is_plain, self.has_card_games)),
                Stack([Rule(self.board_name), registration]),
                Stack([*fields, contact]),
            ]
        body.append(Worded(None, ["Type your handle, or NEW to sign up."]))
        return Screen("", body=body, message=self.message, keys=_TITLE_KEYS, header=False)


async def run_login(
    services: Services, caller: Caller, wants_signup: bool, is_encrypted: bool
) -> PlayerInfo | None:
    """Prompt until the caller logs in or signs up, and return their player.

    After `MAX_LOGIN_ATTEMPTS` failures, end the call and return None.
    """
    board = services.settings.board
    art = await services.art_cache.load_art("welcome", caller.is_plain)
    title = _TitleScreen(
        caller,
        board.name,
        art,
        await services.load_registration(),
        services.installation.has_card_games,
    )
    if art and art.height > _INLINE_ART_MAX_ROWS and not wants_signup:
        await show_fullscreen_art(caller, art)
    failure_count = 0
    while failure_count < MAX_LOGIN_ATTEMPTS:
        title.fields.clear()
        try:
            handle = "new" if wants_signup else await title.prompt_field("Handle:")
            wants_signup = False
            if player := await _process_handle(services, title, handle or "", is_encrypted):
                return player
        except StorageError:
            title.message = Message.bad(
                "The board cannot reach its records. Please try again shortly."
            )
        except RequestError as error:
            title.message = Message.bad(str(error))
            title.contact = services.settings.board.contact
            title.has_failed = True
            failure_count += 1
    title.fields.clear()
    caller.show_frame(title.build_screen())
    caller.end_call("That is too many tries for one call.")
    return None


async def run_signup(
    services: Services, caller: Caller, handle: str, is_encrypted: bool
) -> PlayerInfo | None:
    """Run the sign-up form, prefilled with `handle` unless that is empty.

    Return the new player, or None if the form is cancelled or the account needs approval.
    """
    authenticator = services.authenticator
    await authenticator.check_signup_allowed(caller.address)
    requires_invite = services.settings.accounts.signup == "invite"
    form = Form(
        caller,
        Screen("SIGN UP", services.settings.board.name),
        field_count=4 if requires_invite else 3,
        above=Text(
            _SIGNUP_INTRODUCTION
            if services.installation.has_card_games
            else _DOORS_ONLY_SIGNUP_INTRODUCTION,
            c.WHITE,
        ),
        below=_build_encryption_warning(caller, is_encrypted),
    )
    try:
        invite_code = ""
        if requires_invite:
            check_invite = partial(
                authenticator.check_invite, address=caller.address, transport_name=caller.transport
            )
            invite_code = await form.prompt_field(
                "Invitation:", MAX_INVITE_CODE_LENGTH, check_invite, hint="from the sysop"
            )
        handle = await form.prompt_field(
            "Handle:",
            MAX_HANDLE_LENGTH,
            authenticator.check_handle_available,
            hint=f"up to {MAX_HANDLE_LENGTH} letters",
            prefilled_value=handle,
        )
        password = await prompt_new_password(form)
    except FormCancelledError:
        return None
    player = await authenticator.sign_up(handle, password, caller.address, invite_code)
    if player.is_pending:
        text = f"Thank you, {player.handle}. You can log in once you have the sysop's approval."
        await show_message(caller, "SIGN UP", f"{text} {services.settings.board.contact}")
        return None
    return player


async def run_recovery(
    services: Services, caller: Caller, player: PlayerInfo, is_encrypted: bool
) -> PlayerInfo:
    """Have `player`, who gave their recovery code, choose a password. Return the updated player.

    Raise `RequestError` if they cancel.
    """
    form = Form(
        caller,
        Screen("NEW PASSWORD", services.settings.board.name, player.handle),
        field_count=2,
        above=Text(_RECOVERY_INTRODUCTION, c.WHITE),
        below=_build_encryption_warning(caller, is_encrypted),
    )
    try:
        password = await prompt_new_password(form, "New password:")
    except FormCancelledError:
        raise RequestError(
            "Your password is unchanged, and your recovery code still works."
        ) from None
    return await services.authenticator.recover_account(
        player, password, caller.address, caller.transport
    )


async def prompt_new_password(form: Form, label: str = "Password:") -> str:
    """Prompt on `form` for a valid password and its confirmation, until the two match."""

    async def check_password(entered_password: str) -> None:
        validate_password(entered_password)

    completed_count = form.completed_count
    hint = f"{MIN_PASSWORD_LENGTH} or more"
    while True:
        password = await form.prompt_field(
            label, MAX_PASSWORD_LENGTH, check_password, hint=hint, secret=True
        )
        if await form.prompt_field("Again:", MAX_PASSWORD_LENGTH, secret=True) == password:
            return password
        form.rewind_fields(
            completed_count, "Those two did not match. Please type the password again."
        )


def _build_encryption_warning(caller: Caller, is_encrypted: bool) -> Text:
    protocol = "HTTP" if caller.transport == "web" else "telnet"
    return Text("" if is_encrypted else _UNENCRYPTED_WARNING.format(protocol), c.YELLOW)


async def _process_handle(
    services: Services, title: _TitleScreen, handle: str, is_encrypted: bool
) -> PlayerInfo | None:
    """Act on the entered `handle`. Return the authenticated player, or None to prompt again."""
    caller = title.caller
    authenticator = services.authenticator
    if not handle.strip():
        return None
    if fold_handle(handle) == "new":
        return await run_signup(services, caller, "", is_encrypted)
    player = await authenticator.find_player(handle)
    is_words_command = fold_handle(handle) == Presentation.WORDS
    if is_words_command and not player:
        title.enable_words_mode()
    elif player:
        if title.has_failed:
            title.message = _RECOVERY_HINT
        password = await title.prompt_field("Password:", secret=True)
        if password == "" and is_words_command:
            title.enable_words_mode()  # a player is named "words", but the command was intended
        elif password is not None:
            return await authenticator.log_in(handle, password, caller.address, caller.transport)
    elif handle.strip() == REPEAT_KEY and caller.viewport.words:
        caller.display.invalidate_screen()
    else:
        handle = normalize_handle(handle)
        error_text = f"Nobody here is called {shorten(handle, _MAX_QUOTED_HANDLE_LENGTH)}."
        if services.settings.accounts.signup == "closed":
            raise RequestError(f"{error_text} Sign-up is closed.")
        if await ask_confirmation(caller, title.build_screen(), f"{error_text} Sign up?"):
            return await run_signup(services, caller, handle, is_encrypted)
    return None
