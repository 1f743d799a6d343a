"""Print constraints.txt with each of doorserver's own dependencies at its lowest allowed version.

Every other package stays pinned, so that no new release can change what `make test-lowest` finds.
"""

import re
import tomllib
from pathlib import Path

PROJECT_ROOT = Path(__file__).parents[1]
TRANSITIVELY_PINNED = {"psycopg-binary", "pydantic-core"}


def normalize_name(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def parse_lower_bound(requirement: str) -> tuple[str, str]:
    bound = re.fullmatch(r"([\w.-]+)(?:\[\w+\])?[>~=]=([\d.]+)(?:,<[\d.]+)?", requirement)
    if not bound:
        raise SystemExit(f"pyproject.toml: write {requirement!r} with a lower bound, as NAME>=1.2.")
    return bound[1], bound[2]


if __name__ == "__main__":
    pyproject = tomllib.loads((PROJECT_ROOT / "pyproject.toml").read_text("utf-8"))
    requirements = [
        *pyproject["build-system"]["requires"],
        *pyproject["project"]["dependencies"],
        *pyproject["project"]["optional-dependencies"]["postgres"],
    ]
    tested_pins = re.findall(
        r"^([\w.-]+)==(\S+)", (PROJECT_ROOT / "constraints.txt").read_text("utf-8"), re.M
    )
    pins = {
        normalize_name(name): version
        for name, version in [*tested_pins, *map(parse_lower_bound, requirements)]
    }
    for name in sorted(pins.keys() - TRANSITIVELY_PINNED):
        print(f"{name}=={pins[name]}")
