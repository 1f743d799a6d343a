"""Triple Take's implementation of the kit's race interface."""

from collections.abc import Mapping, Sequence

from doorserver.games.triple_take import layout, narrow_layout, speech
from doorserver.games.triple_take.board import format_grid_counters
from doorserver.games.triple_take.cards import SLOT_KEYS, Grid
from doorserver.games.triple_take.house import SEARCH_PROFILES, simulate_triple_search
from doorserver.games.triple_take.view import describe_mismatches
from doorserver.kit import MESSAGE_ROW, Canvas, DisplayOptions, Highlight, RaceMode


class TripleTakeRace(RaceMode[Grid]):
    slot_keys = SLOT_KEYS
    slot_keys_label = "Q..V"
    spoken_pick_key = speech.PICK_KEY
    query_keys = speech.QUERY_KEYS
    countdown_hint = "Fingers on Q W E R, A S D F, Z X C V."
    triple_definition = (
        "Three cards whose counts, colours, fills and shapes are each all alike or all different."
    )
    search_profiles = SEARCH_PROFILES

    simulate_search = staticmethod(simulate_triple_search)
    render_inline_cards = staticmethod(layout.render_inline_cards)
    format_counters = staticmethod(format_grid_counters)
    describe_wrong_claim = staticmethod(describe_mismatches)
    describe_slots = staticmethod(speech.describe_slots)
    describe_counters = staticmethod(speech.describe_counters)
    describe_picks = staticmethod(speech.describe_picks)
    describe_toggle = staticmethod(speech.describe_toggle)
    describe_for_query_key = staticmethod(speech.describe_for_query_key)
    build_card_keys = staticmethod(speech.build_card_keys)

    def deal_grid(self, card_codes: Sequence[str]) -> Grid:
        return Grid.from_card_codes(card_codes, steady=True)

    def draw_grid(
        self,
        canvas: Canvas,
        grid: Grid,
        display_options: DisplayOptions,
        highlights: Mapping[int, Highlight],
    ) -> int:
        if display_options.narrow:
            return narrow_layout.draw_cards(canvas, grid.cards, display_options, highlights)
        layout.draw_cards(canvas, grid.cards, display_options, highlights)
        return MESSAGE_ROW
