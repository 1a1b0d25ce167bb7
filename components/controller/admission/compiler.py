"""Compiles code in a process of its own, which stalls no request and can be stopped in time."""

import asyncio
import hashlib
import os
from contextlib import suppress
from typing import NamedTuple, Self

import orjson

Command = tuple[str, ...]

_MOST_REMEMBERED = 4096
_LONGEST_ANSWER = 16 << 20

# Each program reads a line of JSON with a file's bytes as Latin-1, and writes a `Compiled`.

_PYTHON = """
import _ast, json, re, sys
# Such a test, or a `try`, is how code avoids a module that is for another Python.
CHOICE = re.compile("version|py_?[23]|type_checking|platform", re.I)

def names(node):
    for field in node._fields:
        value = getattr(node, field, None)
        for child in value if isinstance(value, list) else [value]:
            yield from names(child) if isinstance(child, _ast.AST) else [str(child)]

def imports(body, in_function):
    for node in body:
        kind = type(node).__name__
        if kind == "Import":
            yield from (it.name for it in node.names)
        elif kind == "ImportFrom":
            origin = "." * node.level + (node.module + "." if node.module else "")
            yield from (origin + it.name for it in node.names)
        elif kind == "If" and (not in_function or any(map(CHOICE.search, names(node.test)))):
            continue
        elif not getattr(node, "handlers", None):
            for part in ("body", "orelse", "finalbody", "cases"):
                yield from imports(getattr(node, part, ()), in_function or "FunctionDef" in kind)

for given in sys.stdin.buffer:
    source, answer = json.loads(given).encode("latin-1"), [0, "", "", []]
    try:
        compile(source, "<code>", "exec", dont_inherit=True)
    except SyntaxError as error:
        answer[:3] = error.lineno or 0, error.msg, error.text or ""
    except (ValueError, RecursionError, MemoryError) as error:
        answer[1] = str(error) or "it is nested too deeply"
    else:
        tree = compile(source, "<code>", "exec", _ast.PyCF_ONLY_AST, dont_inherit=True)
        answer[3] = list(imports(tree.body, False))
    line = json.dumps(answer, ensure_ascii=False).encode(errors="replace")
    sys.stdout.buffer.write(line + b"\\n")
    sys.stdout.buffer.flush()
"""

_NODE = r"""
const vm = require("node:vm");
const IMPORT = /\b(?:from|import|(?:require|import)\s*\()\s*["'](\.\.?(?:\/[^"'\n]*)?)["']/g;
const HOOK = /["'][^"'\s]*(?:\/register|ts-node|tsx\/[^"'\s]*)["']|require\.extensions/;

function errorOf(compile) {
  try { compile(); } catch (error) { return error; }
}

function check(code) {
  const asScript = (text) => errorOf(() => vm.compileFunction(text, [], { filename: "[stdin]" }));
  const asModule = (text) => errorOf(() => new vm.SourceTextModule(text));
  const compile = [asScript, asModule].find((it) => !it(code));
  if (compile) {
    // A match in a comment or a string is no import: there, a stray character does no harm.
    const isCode = (it) => compile(`${code.slice(0, it.index)}@${code.slice(it.index)}`);
    const found = HOOK.test(code) ? [] : [...code.matchAll(IMPORT)].slice(0, 100);
    return [0, "", "", found.filter(isCode).map((it) => it[1])];
  }
  // Only the command says where a module's error is.
  const report = /^\s*(import|export)[\s{*]/m.test(code)
    ? require("node:child_process").spawnSync(
        process.execPath, ["--check", "--input-type=module"], { input: code, encoding: "utf8" },
      ).stderr
    : asScript(code).stack;
  const [, line = 0, text = ""] = /^\[stdin\]:(\d+)\n(.*)/m.exec(report) ?? [];
  return [Number(line), /^SyntaxError: (.*)/m.exec(report)?.[1] ?? "", text, []];
}

require("node:readline").createInterface({ input: process.stdin }).on("line", (given) => {
  const code = Buffer.from(JSON.parse(given), "latin1").toString().replace(/^\uFEFF/, "");
  console.log(JSON.stringify(check(code)));
});
"""


def python_command(program: str) -> Command:
    return program, "-I", "-S", "-W", "ignore", "-c", _PYTHON


def node_command(program: str) -> Command:
    return program, "--experimental-vm-modules", "--no-warnings", "-e", _NODE


class Compiled(NamedTuple):
    # 0 if no one line is to blame.
    line: int
    # Empty if it compiles.
    cause: str
    text: str
    # As the file writes them.
    imports: list[str]

    def describe(self, filename: str) -> str:
        place = f"{filename}, line {self.line}" if self.line > 0 else filename
        text = self.text.strip()[:200]
        quote = f"\n    {text}" if text and text.isprintable() else ""
        return f"{place}: the code does not compile: {self.cause}{quote}"


# So that a save compiles only the files that it changed.
_remembered: dict[tuple[Command, bytes], Compiled] = {}


class Compilers:
    """Starts each program when it is first needed, and keeps it for a request's other files."""

    def __init__(self) -> None:
        self._processes: dict[Command, asyncio.subprocess.Process] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.stop()

    async def compile(self, command: Command, source: bytes) -> Compiled:
        """Raises OSError or EOFError if the program gives out."""
        key = command, hashlib.sha256(source).digest()
        if known := _remembered.get(key):
            return known
        if command not in self._processes:
            self._processes[command] = await _start(command)
        process = self._processes[command]
        assert process.stdin is not None
        assert process.stdout is not None
        process.stdin.write(orjson.dumps(source.decode("latin-1")) + b"\n")
        compiled = Compiled(*orjson.loads(await process.stdout.readuntil()))
        if not compiled.cause:
            if len(_remembered) >= _MOST_REMEMBERED:
                _remembered.clear()
            _remembered[key] = compiled
        return compiled

    async def stop(self) -> None:
        while self._processes:
            _, process = self._processes.popitem()
            with suppress(ProcessLookupError):
                process.kill()
            await process.wait()


async def _start(command: Command) -> asyncio.subprocess.Process:
    return await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.DEVNULL,
        # Extra certificates and preloaded modules make Node.js several times slower to start.
        env={name: text for name, text in os.environ.items() if not name.startswith("NODE_")},
        limit=_LONGEST_ANSWER,
    )
