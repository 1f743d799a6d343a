"""Counts of the drawing that keys cause, so that menus stay fast."""

from unittest import mock

from doorserver.screens.play import month_grid
from doorserver.terminal.canvas import Canvas
from doorserver.ui import Art, CachedScreen, Text, Viewport, presenter

ARROW_RIGHT = "\x1b[C"


def count_calls(module, name):
    """Return a context manager that yields a mock, which wraps the function `name` of `module`."""
    return mock.patch.object(module, name, wraps=getattr(module, name))


def test_cached_screen_is_laid_out_again_only_if_it_or_viewport_differs():
    screen_presenter = presenter.Presenter()
    picture = Canvas(5, 1)

    def show_screen(title, text, width=79):
        screen = CachedScreen(title, body=[Art(picture), Text(text)])
        screen_presenter.set_frame(screen, Viewport(width), None)
        assert text in screen_presenter.canvas.text
        return render_pages.call_count

    with count_calls(presenter, "render_pages") as render_pages:
        assert show_screen("LOBBY", "first") == 1
        assert show_screen("MENU", "other") == 2
        assert show_screen("LOBBY", "first") == 2
        assert show_screen("LOBBY", "second") == 3
        assert show_screen("LOBBY", "second", width=39) == 4
        screen_presenter.set_frame(Canvas(), Viewport(), None)  # a game's board frees the layouts
        assert show_screen("MENU", "other") == 5


async def test_moving_calendar_marker_draws_one_tile(server):
    ada = await server.log_in("Ada")
    await ada.type_and_expect("1c", "Legend")
    with count_calls(month_grid, "_draw_tile") as draw_tile:
        await ada.type_and_expect(ARROW_RIGHT, "Wed 10 Mar")
    assert {call.args[2].day for call in draw_tile.call_args_list} <= {9, 10}
    assert all(call.kwargs["is_selected"] for call in draw_tile.call_args_list)


async def test_returning_to_unchanged_menus_lays_out_no_screen(board):
    async with board.seed_month().run_server() as server:
        ada = await server.log_in("Ada")
        await ada.expect_text("1 online")
        await ada.type_and_expect("1", "Main Menu")
        await ada.type_and_expect("q", "LOBBY")
        await ada.type_and_expect("1", "Main Menu")  # the first visit's offer of a lesson is gone
        await ada.type_and_expect("q", "LOBBY")
        with count_calls(presenter, "render_pages") as render_pages:
            await ada.type_and_expect("1", "Main Menu")
            await ada.type_and_expect("q", "LOBBY")
        assert render_pages.call_count == 0
