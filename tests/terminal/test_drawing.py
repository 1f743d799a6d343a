"""The kit's drawing functions produce the same output as the widgets."""

from doorserver import kit
from doorserver.ui import Viewport
from doorserver.ui.layout import render_pages


def test_paragraph_wraps_like_text_widget():
    text = "Call each card\nhigher or lower.\n"
    canvas = kit.Canvas(20, 2)
    assert kit.paragraph(canvas, 0, 0, 20, text) == 2
    assert canvas.rows == kit.Text(text).draw(kit.LayoutConstraints(20, 2)).rows


def test_overflowing_footer_wraps_like_screen_keys():
    labels = [(label, "does a thing") for label in ("Hit", "Space", *"ABCDEF")]
    canvas = kit.Canvas()
    kit.footer(canvas, *labels)
    keys = [kit.Key(label, description) for label, description in labels]
    [page] = render_pages(kit.Screen("", keys=keys, header=False), Viewport())
    assert canvas.rows == page.rows
    assert canvas.hotspots == page.hotspots
    assert [hotspot.key for hotspot in canvas.hotspots] == [*" abcdef"]
