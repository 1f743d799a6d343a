"""Screen layout and pagination: all content appears on some page."""

from collections import Counter

import pytest
from hypothesis import given, settings, strategies as st

from doorserver.terminal.canvas import Canvas
from doorserver.ui import (
    Art,
    CachedWidget,
    Column,
    Columns,
    Decoration,
    Entry,
    Fact,
    Facts,
    Field,
    Key,
    LayoutConstraints,
    Menu,
    Message,
    Panel,
    Screen,
    Table,
    TableRow,
    Text,
    Topics,
    Viewport,
)
from doorserver.ui.layout import render_pages
from doorserver.ui.presenter import Presenter
from tests.support.long_run import choose_run_size

WIDE = Viewport()
NARROW = Viewport(39, 20)
# Greek, so that test content is distinguishable from labels and borders.
LETTERS = "αβγδεζηθ"


def build_text_strategy(max_size):
    return st.text(LETTERS + " ", max_size=max_size).map(lambda text: "α" + text.strip())


def count_letters(*parts):
    return Counter(char for char in str(parts) if char in LETTERS)


LEAF_WIDGETS = st.one_of(
    st.builds(Text, build_text_strategy(300), centre=st.booleans()),
    st.builds(
        Facts,
        st.lists(
            st.builds(Fact, build_text_strategy(45), build_text_strategy(45), st.just(7)),
            max_size=4,
        ),
        st.booleans(),
    ),
    st.builds(
        Topics, st.dictionaries(build_text_strategy(12), build_text_strategy(120), max_size=3)
    ),
    st.builds(
        Menu,
        st.lists(
            st.builds(
                lambda label, value: Entry("K", label, value=value),
                build_text_strategy(45),
                build_text_strategy(45),
            ),
            max_size=12,
        ),
    ),
    st.builds(
        Table,
        st.just([Column("#", 4), Column("Name", 20, align_right=False), Column("Total", 9)]),
        st.lists(
            st.tuples(build_text_strategy(4), build_text_strategy(60), build_text_strategy(9)).map(
                TableRow
            ),
            max_size=14,
        ),
        build_text_strategy(60),
    ),
)
PANELS = st.builds(
    Panel, build_text_strategy(20), st.lists(LEAF_WIDGETS, max_size=2), spaced=st.booleans()
)
BODIES = st.lists(LEAF_WIDGETS | PANELS | st.builds(Columns, st.tuples(PANELS, PANELS)), max_size=4)


@settings(max_examples=choose_run_size(50, 2000))
@given(
    BODIES,
    build_text_strategy(60),
    build_text_strategy(30),
    build_text_strategy(150),
    st.sampled_from([WIDE, NARROW, Viewport(39, 24)]),
)
def test_all_content_appears_on_pages_of_viewport_size(
    body, caption, status, message_text, viewport
):
    pages = render_pages(Screen("TITLE", caption, status, body, Message(message_text)), viewport)
    assert {(page.width, page.height) for page in pages} == {(viewport.width, viewport.height)}
    assert {len(text) for page in pages for text, _ in page.rows} == {viewport.width}
    repeated_text = [caption, status, message_text] * len(pages)
    assert count_letters([page.text for page in pages]) == count_letters(body, repeated_text)


def test_overflow_drops_blank_rows_then_decoration_before_paginating():
    def measure_layout(entry_count):
        menu = Menu(
            [Entry("K", f"choice {index}", value="on") for index in range(entry_count)], spaced=True
        )
        pages = render_pages(Screen("TITLE", body=[Decoration(Text("flourish")), menu]), NARROW)
        lines = pages[0].text.splitlines()
        spaced = not lines[
            next(index for index, line in enumerate(lines) if "choice 0" in line) + 1
        ]
        return spaced, "flourish" in pages[0].text, len(pages)

    assert [*map(measure_layout, (5, 16, 17, 18))] == [
        (True, True, 1), (False, True, 1), (False, False, 1), (False, True, 2),
    ]  # fmt: skip


def test_art_shows_first_fitting_picture_or_alt_text():
    wide = Canvas(79, 1)
    narrow = Canvas(39, 1)
    wide.put(0, 0, "big")
    narrow.put(0, 0, "small")

    def render_words(viewport, *pictures):
        pages = render_pages(Screen("", body=[Art(*pictures, says="said")]), viewport)
        return pages[0].text.split()

    assert render_words(WIDE, wide, narrow) == ["big"]
    assert render_words(NARROW, wide, narrow) == ["small"]
    assert render_words(NARROW, wide) == ["said"]


def test_table_drops_lowest_priority_column_first():
    columns = [
        Column("Name", 20, align_right=False),
        Column("Bonus", 9, priority=1),
        Column("Points", 9, priority=2),
        Column("Total", 9),
    ]

    def render_headings(name):
        table = Table(columns, [TableRow((name, "5,000", "1,000", "6,000"))])
        return render_pages(Screen("", body=[table]), NARROW)[0].text.split("\n")[2].split()

    assert render_headings("Ada") == ["Name", "Bonus", "Points", "Total"]
    assert render_headings("A" * 20) == ["Name", "Points", "Total"]


@pytest.mark.parametrize(
    ("key", "expected_presses"),
    [
        (Key("Q", "back"), ["q"]),
        (Key("Space", "ready"), [" "]),
        (Key("Up/Down", "pick"), ["up", "down"]),
        (Key("◄", "back", "left"), ["left"]),
        (Key("Arrows", "pick"), ["left", "up", "down", "right"]),
        (Key("1-3", "deal"), []),
    ],
)
def test_click_sends_key_name_never_label(key, expected_presses):
    [page] = render_pages(Screen("TITLE", keys=[key]), WIDE)
    assert [button.press for button in key.buttons] == expected_presses
    assert page.find_key_at(1, 23) == (expected_presses[0] if len(expected_presses) == 1 else None)


def create_paginated_presenter(**options):
    presenter = Presenter()
    body = [
        Menu([Entry("K", f"line {index}.", value="on") for index in range(40)]),
        *options.pop("body", []),
    ]
    presenter.set_frame(Screen("TITLE", body=body, **options), NARROW, (40, 20))
    return presenter


def test_space_cycles_pages_and_new_frame_preserves_page_index():
    presenter = create_paginated_presenter()
    assert presenter.handle_page_key(" ") and "2 of 3" in presenter.canvas.text
    presenter.set_frame(presenter.frame, NARROW, (40, 20))
    assert "line 16." in presenter.canvas.text
    assert (
        presenter.handle_page_key(" ")
        and presenter.handle_page_key(" ")
        and "line 0." in presenter.canvas.text
    )
    assert not presenter.handle_page_key("k")


def test_screen_key_turns_pages_only_if_listed_in_more():
    unshared_presenter = create_paginated_presenter(keys=[Key("Space", "ready")])
    assert not unshared_presenter.handle_page_key(" ")
    assert "> for more" in unshared_presenter.canvas.text and unshared_presenter.handle_page_key(
        ">"
    )
    shared_presenter = create_paginated_presenter(keys=[Key("Space", "next page")], more=[" "])
    assert [shared_presenter.handle_page_key(" ") for _ in range(3)] == [True, True, False]


def test_open_field_is_visible_and_receives_printable_keys():
    presenter = create_paginated_presenter(body=[Field("Name:", "Ada", cursor=3)])
    assert "Name: Ada" in presenter.canvas.text and presenter.canvas.cursor
    assert not any(map(presenter.handle_page_key, " <>"))


@pytest.mark.parametrize(
    "widget",
    [
        Text("Paragraph"),
        Menu([Entry("A", "Entry")]),
        Facts([Fact("Label", "Value")]),
        Table([Column("Heading", 8)], [TableRow(["Cells in a list"])]),
    ],
)
def test_drawing_on_widget_canvas_does_not_change_cached_canvas(widget):
    constraints = LayoutConstraints(40, 10)
    canvas = widget.draw(constraints)
    expected_rows = canvas.rows.copy()

    canvas.put(0, 0, "overwritten")

    assert widget.draw(constraints).rows == expected_rows


@pytest.mark.parametrize("viewport", [WIDE, NARROW])
def test_cached_widget_renders_like_its_widget_after_being_stretched(viewport):
    def render_beside(widget, line_count):
        screen = Screen("TITLE", body=[Columns([widget, Panel("", [Text("α")] * line_count)])])
        return [page.rows for page in render_pages(screen, viewport)]

    panel = Panel("Shared", [Text("β")])
    cached_panel = CachedWidget(panel)
    for line_count in (8, 1, 4):
        assert render_beside(cached_panel, line_count) == render_beside(panel, line_count)
