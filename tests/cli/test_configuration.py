from pathlib import Path

import pytest
import yaml

from fissile.cli.columns import keys_of

DOTENV = """\
# For local runs.
export A=1
B="two words"
C=x # note

D='line one
line two'
E=${A}é
A=2
"""


def entries(offline, flag):
    done = offline(f"configmap create a --dry {flag} .env")
    return yaml.safe_load(done.out)["data"], done.err


@pytest.mark.parametrize("kind", ["secret", "configmap"])
def test_apply_creates_and_then_updates(cli, kind):
    assert "created" in cli(f"{kind} apply db --from-literal a=1 --labels team=x").out
    assert "updated" in cli(f"{kind} apply db --from-literal b=2").out
    assert sorted(keys_of(cli.json(f"{kind} get db"))) == ["a", "b"]
    cli(f"{kind} apply db --from-literal b=3 --prune")
    found = cli.json(f"{kind} get db")
    assert (list(keys_of(found)), found["metadata"]["labels"]) == (["b"], {"team": "x"})
    assert kind == "secret" or found["data"] == {"b": "3"}
    assert "no entry is given" in cli.error(f"{kind} apply db --prune")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_dotenv_file_is_read_as_python_dotenv_reads_it(offline, encoding):
    Path(".env").write_text(DOTENV, encoding, newline="\r\n")
    wanted = {"A": "2", "B": "two words", "C": "x", "D": "line one\nline two", "E": "1é"}
    assert entries(offline, "--from-dotenv") == (wanted, "")


def test_a_broken_dotenv_line_is_named_without_its_value(offline):
    Path(".env").write_text('A=1\n\nB="s3cret\n')
    said = offline.error("secret create a --dry --from-dotenv .env")
    assert ".env:3:" in said
    assert "s3cret" not in said


def test_an_env_file_keeps_kubectls_meaning_and_warns_where_the_two_differ(offline):
    Path(".env").write_text('A=a#b c\nB="two words"\nC=x # note\nD=${A}\nE=\n')
    found, said = entries(offline, "--from-env-file")
    assert found == {"A": "a#b c", "B": '"two words"', "C": "x # note", "D": "${A}", "E": ""}
    assert [number for number in range(1, 6) if f".env:{number}:" in said] == [2, 3, 4]
    Path(".env").write_text("export A=1\n")
    assert "--from-dotenv" in offline.error("configmap create a --dry --from-env-file .env")
