"""Completion in a real bash, and the nearest name for a mistyped one."""

import os
import subprocess
import sys
from pathlib import Path

TAB = """\
eval "$(fissile completion bash)"
for line; do
    read -ra COMP_WORDS <<< "$line"
    [[ $line == *" " ]] && COMP_WORDS+=("")
    COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMPREPLY=()
    _fissile_completion fissile
    echo "${COMPREPLY[*]}"
done
"""


def completions(*lines):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    done = subprocess.run(
        ["bash", "-c", TAB, "bash", *(f"fissile {line}" for line in lines)],
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return dict(zip(lines, done.stdout.splitlines(), strict=True))


def test_tab_completes_commands_flags_and_live_names(cli, namespace):
    cli.function("greet")
    cli(f"topic create {namespace}.words")
    expected = {
        "func": "function",
        "fn get --na": "--name --namespace",
        "fn list -o ": "json wide yaml",
        "fn test g": "greet",
        "route create --function ": "greet",
        "fn create --name a --env ": "python",
        "fn create --name ": "",
        "fn test -n elsewhere --name ": "",
        f"topic read {namespace}.": f"{namespace}.words",
    }
    assert completions(*expected) == expected


def test_tab_is_silent_with_no_server(offline):
    assert set(completions("fn test ", "tenant li").values()) == {""}


def test_a_mistyped_name_suggests_the_nearest(cli, namespace):
    cli.function("greet")
    cli(f"topic create {namespace}.words")
    for line, meant in {
        "fn test gret": "greet",
        "fn delete --name greets": "greet",
        "fn create --name other --env pyhton --code greet.py": "python",
        "mqt create --function geet --topic t": "greet",
        f"topic info {namespace}.word": f"{namespace}.words",
    }.items():
        assert cli.error(line).endswith(f"\nDid you mean '{meant}'?\n"), line
    assert "Did you mean" not in cli.error("fn test unlike")
    outside = f"mqt create --function greet --mqtype mqtt --topic + --resptopic {namespace}.word"
    assert cli.error(outside).endswith("name another topic\n")
    assert "Did you mean" not in cli.error("fn create --name greet --env python --code greet.py")
