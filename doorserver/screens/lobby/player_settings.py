"""The player's Settings screen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple, TypeVar

from doorserver.accounts.players import BAUD_RATES, Preferences
from doorserver.kit import Option
from doorserver.screens.common import BACK_KEYS
from doorserver.screens.input_loop import wait_for_choice
from doorserver.screens.lobby import account_settings
from doorserver.screens.lobby.recovery_reminder import (
    CONFIRM_CODE_KEY,
    confirm_recovery_code,
    list_recovery_keys,
)
from doorserver.screens.pagination import NEXT_PAGE_KEY, DigitPager
from doorserver.screens.player_session import PlayerSession
from doorserver.screens.session.saved_screens import SavedMenuChoice, take_saved_choice
from doorserver.terminal import colours as c
from doorserver.terminal.canvas import Canvas
from doorserver.terminal.charsets import Charset
from doorserver.ui import (
    Art,
    Columns,
    Decoration,
    Entry,
    Key,
    Menu,
    Message,
    Panel,
    Presentation,
    Screen,
    Text,
)

T = TypeVar("T")

_CHARSET_LABELS = {
    "": "detected",
    Charset.UTF8: "UTF-8",
    Charset.CP437: "CP437",
    Charset.CP437_SUITS: "CP437 + suits",
    Charset.ASCII: "plain ASCII",
}
# Words mode follows automatic (""), so a player who cannot see the screen selects it with one key.
_PRESENTATIONS = ("", Presentation.WORDS, Presentation.NARROW, Presentation.WIDE)
_SAMPLE_LABEL_WIDTH = 33
_SAMPLE_WIDTH = 27
# The label and screen of each key that only a player with a password has.
_ACCOUNT_ACTIONS = {
    "p": ("Change password", account_settings.change_password),
    "r": ("Recovery code", account_settings.replace_recovery_code),
    "k": ("SSH keys", account_settings.show_ssh_keys),
}


class _SettingChoice(NamedTuple):
    key: str
    label: str
    value: str
    description: str
    next_preferences: Preferences  # the result of pressing `key`


async def show_settings(session: PlayerSession) -> None:
    session.set_activity("In settings")
    message = Message()
    authenticator = session.services.authenticator
    player = await authenticator.find_player(session.handle)
    options_by_name = {
        option.name: option
        for tournament in session.tournaments.values()
        for option in tournament.game.options
    }
    account_entries = []
    if player and player.password_hash:
        account_entries = [
            Entry(key.upper(), label) for key, (label, _) in _ACCOUNT_ACTIONS.items()
        ]
    has_doors = bool(await session.services.door_registry.load_doors())
    pager = DigitPager(list(options_by_name.values()))
    while True:
        choices = {
            choice.key.lower(): choice
            for choice in _build_choices(session, pager.items_by_key, has_doors)
        }
        extra_entries = pager.build_next_page_entries("options")
        screen = _build_screen(
            session, list(choices.values()), extra_entries, account_entries, message
        )
        account_keys = [entry.key.lower() for entry in account_entries]
        key = take_saved_choice(session.screen_stack, account_keys)
        if not key:
            accepted_keys = [*choices, *account_keys, *BACK_KEYS]
            accepted_keys += [entry.key for entry in extra_entries]
            accepted_keys += [key.press for key in list_recovery_keys(session)]
            key = await wait_for_choice(session.caller, screen, accepted_keys)
        if key in BACK_KEYS:
            return
        if key in _ACCOUNT_ACTIONS:
            _, run_action = _ACCOUNT_ACTIONS[key]
            with session.screen_stack.track(SavedMenuChoice(key=key)):
                message = await run_action(session)
        elif key == CONFIRM_CODE_KEY:
            await confirm_recovery_code(session)
            message = Message()
        elif key == NEXT_PAGE_KEY:
            pager.advance_page()
        else:
            preferences = choices[key].next_preferences
            await authenticator.save_preferences(session.player_id, preferences)
            session.apply_preferences(preferences)
            if key == "v":
                session.caller.display.set_words_override(None)
            message = Message.good("Saved.")


def _build_choices(
    session: PlayerSession, options: dict[str, Option], has_doors: bool
) -> list[_SettingChoice]:
    """Return the built-in settings, followed by the games' `options`, which are keyed by digit."""
    current = session.preferences
    has_card_games = session.services.installation.has_card_games
    choices = [
        _SettingChoice(
            "V",
            "Presentation",
            current.presentation or "automatic",
            "Wide, narrow, or words to hear",
            replace(current, presentation=_get_next_value(current.presentation, _PRESENTATIONS)),
        ),
        _SettingChoice(
            "C",
            "Character set",
            _CHARSET_LABELS[current.charset],
            f"This call looks like {_CHARSET_LABELS[session.caller.detected_charset]}",
            replace(current, charset=_get_next_value(current.charset, list(_CHARSET_LABELS))),
        ),
        _SettingChoice(
            "B",
            "Modem speed",
            f"{current.baud} baud" if current.baud else "off",
            "Print screens as a modem did",
            replace(current, baud=_get_next_value(current.baud, BAUD_RATES)),
        ),
        _SettingChoice(
            "M",
            "Mouse",
            _format_toggle(current.mouse),
            "Click on cards, days and keys" if has_card_games else "Click on doors and keys",
            replace(current, mouse=not current.mouse),
        ),
        _SettingChoice(
            "N",
            "Notices",
            "on" if current.notices else "muted",
            "Races forming, and lost Champ days" if has_card_games else "Those that are not urgent",
            replace(current, notices=not current.notices),
        ),
    ]
    if has_doors:
        choices.append(
            _SettingChoice(
                "W",
                "Door watchers",
                "allowed" if current.watchable else "off",
                "They see all, even a door's mail",
                replace(current, watchable=not current.watchable),
            )
        )
    for key, option in options.items():
        value = _format_toggle(option.name in current.options)
        toggled = replace(current, options=tuple(sorted(set(current.options) ^ {option.name})))
        choices.append(_SettingChoice(key, option.label, value, option.about, toggled))
    return choices


def _get_next_value(value: T, cycle: Sequence[T]) -> T:
    return cycle[(cycle.index(value) + 1) % len(cycle)]


def _format_toggle(is_enabled: bool) -> str:
    return "on" if is_enabled else "off"


def _build_screen(
    session: PlayerSession,
    choices: list[_SettingChoice],
    extra_entries: list[Entry],
    account_entries: list[Entry],
    message: Message,
) -> Screen:
    entries = [
        Entry(choice.key, choice.label, choice.description, choice.value) for choice in choices
    ]
    menus = [Menu([*entries, *extra_entries], spaced=True), Menu(account_entries, horizontal=True)]
    sample = Columns(
        [Text("If these look garbled, press C:"), Art(_render_charset_sample())],
        [_SAMPLE_LABEL_WIDTH, _SAMPLE_WIDTH],
    )
    return Screen(
        "SETTINGS",
        status=session.handle,
        body=[
            Panel("", menus, min_rows=15),
            Decoration(sample),
        ],
        message=message,
        keys=[
            Key("/".join(choice.key for choice in choices), "change"),
            *list_recovery_keys(session),
            Key("Q", "back"),
        ],
    )


@cache
def _render_charset_sample() -> Canvas:
    canvas = Canvas(_SAMPLE_WIDTH, 1)
    x = canvas.put(0, 0, " ♥ ♦ ", c.RED, c.GREY)
    x = canvas.put(x, 0, "♣ ♠ ", c.BLACK, c.GREY)
    x = canvas.put(x + 1, 0, "░░▒▒▓▓██", c.LIGHT_BLUE)
    canvas.put(x + 1, 0, "├──────┤", c.YELLOW)
    return canvas
