import re
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_every_file_that_the_page_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs/how-it-works/architecture.md").read_text())
    assert len(named) > 20
    assert [path for path in named if not (ROOT / path).is_file()] == []
