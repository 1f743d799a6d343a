"""Tables on standard output."""

import io
from contextlib import redirect_stdout

import pytest
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from doorserver.cli.console import print_table


@pytest.mark.parametrize("encoding", ["utf-8", "ascii"])
@pytest.mark.parametrize("terminal_width", [None, 80, 36, 35, 20])
def test_table_equals_rich_layout_of_every_row(monkeypatch, encoding, terminal_width):
    monkeypatch.setenv("COLUMNS", str(terminal_width or 80))

    def capture_output(print_output):
        stream = io.TextIOWrapper(io.BytesIO(), encoding)
        stream.isatty = lambda: terminal_width is not None
        with redirect_stdout(stream):
            print_output()
        stream.seek(0)
        return stream.read()

    expected = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading, justify in [("Player", "left"), ("Total", "right"), ("Last call", "left")]:
        expected.add_column(heading, justify=justify, overflow="fold")
    expected.add_row(Text("[red]{0} Ada"), Text("1,234,567"), Text("yes"))
    expected.add_row(Text("Bo"), Text(""), Text(""))
    rows = [["[red]{0} Ada", 1234567, True], ["Bo", None, ""]]

    assert capture_output(lambda: print_table(["Player", "Total", "Last call"], rows)) == (
        capture_output(lambda: Console(width=terminal_width or 10_000).print(expected))
    )
