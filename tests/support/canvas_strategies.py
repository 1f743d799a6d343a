"""Hypothesis strategies for canvas drawing operations, used to test the renderers."""

from hypothesis import strategies as st

from doorserver.terminal.canvas import Canvas

# The arguments of `Canvas.put`. Few rows and many spaces make a frame overlap and erase parts of
# the previous one.
_DRAW_OPERATION = st.tuples(
    st.integers(-3, 80),
    st.sampled_from([0, 1, 2, 23]),
    st.builds(str.__mul__, st.text("  ab█░♣♥►é\x05\x1b", max_size=6), st.sampled_from([1, 1, 30])),
    st.sampled_from([7, 15]) | st.integers(0, 15),
    st.sampled_from([None, 0]) | st.integers(0, 7),
)
DRAW_OPERATIONS = st.lists(_DRAW_OPERATION, max_size=8)


def apply_draw_operations(operations, canvas=None):
    canvas = canvas.copy() if canvas else Canvas()
    for operation in operations:
        canvas.put(*operation)
    return canvas
