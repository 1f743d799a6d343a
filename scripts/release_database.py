"""Write tests/releases/VERSION.db, a small board with a row in every table, and its expected data.

Run `python -m scripts.release_database` as a release is made. Every later release is tested
against the file, so never write one again once its release is out.
"""

import json
import tempfile
from contextlib import closing
from pathlib import Path

from doorserver import __version__
from tests.support.board import TRIPLES, TROVE, Board
from tests.support.database import dump_tables, seed_all_tables

RELEASES_DIRECTORY = Path(__file__).parent.parent / "tests" / "releases"


def main():
    with (
        tempfile.TemporaryDirectory() as temp_directory,
        closing(Board(Path(temp_directory))) as board,
    ):
        open_hand = seed_all_tables(board)
        expected = {
            "now": board.clock().isoformat(),
            "rows": {table: len(rows) for table, rows in dump_tables(board).items()},
            "open_hand": {"player": "Ada", "points": open_hand.score.points},
            "scores": [
                board.run_command("scores", game, "--month", month, "--json").json
                for game in (TROVE, TRIPLES)
                for month in ("2027-03", "2027-04")
            ],
        }
        path = RELEASES_DIRECTORY / f"{__version__}.db"
        path.unlink(missing_ok=True)
        with board.installation.database.connect() as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
    path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")
    print(f"Wrote {path}")


if __name__ == "__main__":
    main()
