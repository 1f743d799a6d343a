"""The `deals` commands (show, export and verify) and `solve`."""

import re
import textwrap
from collections import Counter
from contextlib import closing
from datetime import date
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from doorserver.cli.arguments import (
    DateArgument,
    GameArgument,
    MonthArgument,
    create_command_group,
    make_argument,
    make_option,
    parse_date,
    parse_month,
)
from doorserver.cli.console import (
    JsonOption,
    ProgressBar,
    print_json,
    print_line,
    print_stderr,
    wrap_and_indent,
)
from doorserver.cli.context import open_cli_installation
from doorserver.db.audit import record_audit_entry
from doorserver.db.models import Month, StoredDeal
from doorserver.games.catalogue import AnyGame, find_game
from doorserver.kit import Deal, DisplayOptions, Move, Strength
from doorserver.services.installation import Installation
from doorserver.terminal.charsets import Charset, decode_dos_text
from doorserver.terminal.text import format_count
from doorserver.tournament.deals.storage import list_deals, shuffle_month
from doorserver.tournament.house.players import play_deal
from doorserver.tournament.months.lifecycle import (
    Tournament,
    find_current_month,
    find_month,
    get_or_create_month,
    get_shuffle_block_reason,
)
from doorserver.tournament.workers import WorkerPool
from doorserver.utils.errors import RequestError
from doorserver.utils.files import read_limited_file

deal_commands = create_command_group("Show, publish and verify deals.")


STEADY_VARIANT = "steady"
# The most cards of each kind that an error message lists.
MAX_LISTED_CARDS = 8
# Twice the size of the largest month, 40 deals a day, saved as UTF-16.
MAX_EXPORT_BYTES = 8 * 1024 * 1024


class _SolveResult(NamedTuple):
    json_data: dict[str, Any]
    summary: str


@deal_commands.command("show")
def show_deals(
    ctx: typer.Context,
    game_code: GameArgument,
    date_text: DateArgument,
    as_json: JsonOption = False,
) -> None:
    """Show a day's deals and their pars. Until the month is sealed, this is audited."""
    deal_date = parse_date(date_text)
    with open_cli_installation(ctx) as installation:
        tournament = installation.get_tournament(game_code)
        month = _ensure_month_shuffled(installation, tournament, deal_date)
        with installation.database.write([]) as db:
            deals = list_deals(db, month, deal_date.day)
            if not month.is_published:
                record_audit_entry(
                    db, installation.clock(), "deals show", f"{month.game} {deal_date}"
                )
    if not month.is_published:
        print_stderr("These deals can still be played, so this look is in the audit log.")
    if as_json:
        hands = [_serialize_deal(month, deal) for deal in deals]
        heading = {"game": month.game, "date": deal_date, "commitment": month.commitment}
        print_json(heading | {"hands": hands})
        return
    print_line(f"{tournament.game.name}, {deal_date}\nCommitment {month.commitment}")
    solver = tournament.game.solver
    for deal in deals:
        title = f"Hand {deal.number}"
        if deal.number > month.hands_per_day:
            title += " (free)"
        if solver and deal.par is not None:
            title += f", par {'' if deal.proved else 'at least '}{deal.par:,} {solver.unit}"
        print_line(f"\n{title}\n{wrap_and_indent(deal.cards, 77)}")


@deal_commands.command("export")
def export_deals(
    ctx: typer.Context,
    game_code: GameArgument,
    month_text: MonthArgument,
    _as_json: Annotated[bool, make_option("--json", "It is JSON in any case.")] = False,
) -> None:
    """Print a sealed month's secret and deals as JSON, for anyone to verify."""
    # Imported lazily, because building its Pydantic models is slow.
    from doorserver.tournament.deals.verification import export_month

    first_day = parse_month(month_text)
    with open_cli_installation(ctx) as installation, installation.database.read() as db:
        game = installation.get_tournament(game_code).game
        month = find_month(db, game.code, first_day)
        if month is None:
            raise RequestError(f"{game.name} had no tournament in {first_day:%Y-%m}.")
        print_json(export_month(db, month).model_dump(exclude_none=True))


@deal_commands.command("verify")
def verify_deals(
    export_path: Annotated[Path, make_argument("FILE", "What `deals export` printed.")],
    commitment: Annotated[
        str | None,
        make_option("--commitment HEX", "The deals' seal, as you noted it during the month."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Check that a month's deals follow from its secret. It needs no board and no database."""
    from doorserver.tournament.deals import verification

    expected_commitment = None if commitment is None else "".join(commitment.lower().split())
    if expected_commitment is not None and not re.fullmatch("[0-9a-f]{64}", expected_commitment):
        raise RequestError(
            f"A commitment is 64 characters of 0-9 and a-f, and {commitment!r} is not."
        )
    export_text = decode_dos_text(read_limited_file(export_path, MAX_EXPORT_BYTES))
    month = verification.parse_export(export_text, str(export_path))
    verification.verify_export(month, expected_commitment)
    if as_json:
        json_data = month.model_dump(include={"game", "month", "commitment"})
        print_json(json_data | {"deals": len(month.deals), "verified": True})
        return
    deals_text = format_count(len(month.deals), "deal")
    if kept_count := sum(deal.former_secret is not None for deal in month.deals):
        print_line(
            f"{month.month} was dealt again. Of its {deals_text}, {kept_count:,} follow from a"
            " former secret, and the rest from the month's secret."
        )
    else:
        print_line(f"All {deals_text} of {month.month} follow from the month's secret.")
    print_line(f"Their commitment is {month.commitment}.")
    if expected_commitment:
        print_line("That is the one you noted, so no deal has changed since.")
    else:
        print_line(
            "If that is the seal which the board showed during the month, no deal was changed."
        )


def solve_deal(
    game_code: GameArgument,
    cards: Annotated[list[str], make_argument("CARD...", "The whole deal in order.")],
    use_steady_deck: Annotated[bool, make_option("--steady", "Triple Take's steady deck.")] = False,
    visible_cards_only: Annotated[
        bool, make_option("--visible", "The best house player's play, which uses no unseen card.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Find the best result with every card known, and a line that makes it."""
    game = find_game(game_code)
    if use_steady_deck and all(
        practice_mode.variant != STEADY_VARIANT for practice_mode in game.practice
    ):
        raise RequestError(f"{game.name} has no steady deck, so leave out --steady.")
    variant = STEADY_VARIANT if use_steady_deck else game.rules.variant("raw")
    deal = Deal(parse_cards(game, cards), variant)
    result = _play_as_house(game, deal) if visible_cards_only else _solve_for_par(game, deal)
    if as_json:
        print_json(result.json_data)
        return
    print_line(result.summary)
    if line := result.json_data["line"]:
        print_line(textwrap.fill(f"Line: {' '.join(line)}", 79, subsequent_indent=" " * 6) + "\n")
    view = game.view(DisplayOptions(plain=True), False)
    states = game.rules.states(deal, map(Move, line))
    for number, (state, move) in enumerate(zip(states, line, strict=False), 1):
        description = Charset.ASCII.encode_text(view.point_out(state, move)).decode()
        print_line(f"{number:>4}. {description}")


def parse_cards(game: AnyGame, arguments: list[str]) -> tuple[str, ...]:
    """Parse `arguments`, cards separated by commas or spaces, as an ordering of the game's pack.

    Raise `RequestError` listing any unknown, duplicate and missing cards.
    """
    words = " ".join(arguments).replace(",", " ").split()
    cards = [game.rules.read_card(word) for word in words]
    pack = game.rules.pack
    unknown = [repr(word) for word, card in zip(words, cards, strict=True) if card not in pack]
    cards_by_problem = {
        "unknown": unknown,
        "duplicate": [card for card in Counter(cards) - Counter(pack) if card in pack],
        "missing": list(Counter(pack) - Counter(cards)),
    }
    problems = [
        f"{problem} {_format_card_list(problem_cards)}"
        for problem, problem_cards in cards_by_problem.items()
        if problem_cards
    ]
    if problems:
        raise RequestError(f"That is not a deal of {game.name}: {'; '.join(problems)}.")
    return tuple(cards)


def _serialize_deal(month: Month, deal: StoredDeal) -> dict[str, object]:
    return {
        "number": deal.number,
        "free": deal.number > month.hands_per_day,
        "cards": deal.cards.split(),
        "par": deal.par,
        "proved": deal.proved,
    }


def _ensure_month_shuffled(installation: Installation, tournament: Tournament, day: date) -> Month:
    """Return the month that contains `day`, shuffling it first if it is the current month.

    Raise `RequestError` for any other month that has not been shuffled.
    """
    game = tournament.game
    first_day = day.replace(day=1)
    with installation.database.write() as db:
        current_first_day, _ = find_current_month(db, tournament, installation.clock())
        month = find_month(db, game.code, first_day)
        if month and month.commitment:
            return month
        if first_day != current_first_day:
            raise RequestError(
                f"{game.name} has no deals for {day}: {first_day:%Y-%m} has not been shuffled,"
                f" and the month in play is {current_first_day:%Y-%m}."
            )
        if block_reason := get_shuffle_block_reason(db, installation.clock()):
            raise RequestError(block_reason)
        month = get_or_create_month(db, tournament, first_day)
    timeout_seconds = installation.settings.limits.solver_seconds
    with closing(WorkerPool(timeout_seconds)) as workers, ProgressBar() as progress:
        progress_label = f"Shuffling {installation.format_month_name(month)}"
        shuffle_month(
            installation.database, game, month, workers, partial(progress, progress_label)
        )
    return _ensure_month_shuffled(installation, tournament, day)


def _solve_for_par(game: AnyGame, deal: Deal) -> _SolveResult:
    if game.solver is None:
        raise RequestError(f"{game.name} has no solver.")
    solution = game.solver.solve(game.rules.start(deal))
    par_text = f"{solution.par:,} {game.solver.unit}"
    summary = (
        f"Par is {par_text}, proved."
        if solution.proved
        else f"Par is at least {par_text}: not proved."
    )
    return _SolveResult(solution._asdict() | {"unit": game.solver.unit}, summary)


def _play_as_house(game: AnyGame, deal: Deal) -> _SolveResult:
    """Play `deal` as the Falcon. The printed line has no timings, so score it as instant moves."""
    hand = play_deal(game, deal, Strength.FALCON)
    line = [move.text for move in hand.moves]
    points = game.rules.replay(deal, map(Move, line)).points
    summary = f"The Falcon makes {points:,} points, seeing only what a player sees."
    if hand.points != points:
        summary += f" At its tournament pace that is {hand.points:,}."
    return _SolveResult({"points": points, "line": line}, summary)


def _format_card_list(cards: list[str]) -> str:
    noun = "cards" if len(cards) > 1 else "card"
    text = f"{noun} {', '.join(cards[:MAX_LISTED_CARDS])}"
    if len(cards) > MAX_LISTED_CARDS:
        text += f" and {len(cards) - MAX_LISTED_CARDS} more"
    return text
