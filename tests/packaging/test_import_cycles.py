import grimp

from tests.support.import_cycles import cycles


def test_imports_in_functions_and_for_types_make_a_cycle(tmp_path, monkeypatch):
    sources = {
        "__init__": "",
        "a": "import ring.b",
        "b": "def late():\n    import ring.c",
        "c": "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import ring.a",
        "outside": "import ring.a",
    }
    (tmp_path / "ring").mkdir()
    for name, source in sources.items():
        (tmp_path / "ring" / f"{name}.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    found = cycles(grimp.build_graph("ring", cache_dir=None))
    assert list(found) == [["ring.a", "ring.b", "ring.c", "ring.a"]]
