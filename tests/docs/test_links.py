import re
from pathlib import Path

ROOT = Path(__file__).parents[2].resolve()
PAGES = {
    page
    for pattern in (
        "README.md",
        "CONTRIBUTING.md",
        "SECURITY.md",
        "docs/**/*.md",
        "examples/*/*.md",
    )
    for page in ROOT.glob(pattern)
}


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links_of(page):
    """Each relative link's file and anchor."""
    for file, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose_of(page)):
        yield (page.parent / file).resolve() if file else page, anchor


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_every_link_leads_somewhere():
    broken = [
        f"{page.relative_to(ROOT)}: {target.name}#{anchor}"
        for page in sorted(PAGES)
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert broken == []


def test_every_page_can_be_reached_from_the_readme():
    reached, todo = set(), {ROOT / "README.md"}
    while todo:
        page = todo.pop()
        reached.add(page)
        # A link to an example's folder shows its README.
        targets = {it / "README.md" if it.is_dir() else it for it, _ in links_of(page)}
        todo |= (targets & PAGES) - reached
    assert PAGES - reached == set()
