"""Ways to load an HTTP address: flat out, at a fixed rate, one call, or many at once."""

import asyncio
import http.client
import json
import re
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.rig import HERE, require

_MILLISECONDS = {"us": 0.001, "ms": 1, "s": 1000}


def go_program(source: str, folder: Path) -> Path:
    program = folder / Path(source).stem
    if not program.exists():
        subprocess.run([require("go"), "build", "-o", program, HERE / source], check=True)
    return program


def calls_a_second(url: str, connections: int = 32, seconds: int = 3, body: str = "") -> float:
    """With a `body` of JSON, the calls are POSTs."""
    report = _wrk(url, connections, seconds, body)
    return float(re.findall(r"Requests/sec:\s+([\d.]+)", report)[0])


def lone_latency(url: str, seconds: int = 1) -> float:
    """The p50 on one connection, in milliseconds."""
    number, unit = re.findall(r" 50%\s+([\d.]+)(\w+)", _wrk(url, 1, seconds))[0]
    return float(number) * _MILLISECONDS[unit]


def _wrk(url: str, connections: int, seconds: int, body: str = "") -> str:
    command = [require("wrk"), "--latency", "-t1", f"-c{connections}", f"-d{seconds}s", url]
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        if body:
            script.write(f'wrk.method = "POST"; wrk.body = [==[{body}]==]\n')
            script.write('wrk.headers["Content-Type"] = "application/json"\n')
            script.flush()
            command += ["--script", script.name]
        report = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "Non-2xx" not in report, report
    assert "Socket errors" not in report, report
    return report


def paced(
    url: str,
    rate: float,
    folder: Path,
    connections: int = 32,
    seconds: float = 3,
    posts: Sequence[tuple[str, Path]] = (),
) -> dict[int, list[float]]:
    """Each status's latencies in milliseconds, at a fixed number of calls a second.

    `posts` are paths and the files of their JSON bodies, to be sent in turn.
    """
    command = [go_program("load.go", folder), url, *map(str, (rate, connections, seconds))]
    lines = "".join(f"{path} {file}\n" for path, file in posts).encode()
    report = subprocess.run(command, input=lines, check=True, stdout=subprocess.PIPE).stdout
    return {int(status): times for status, times in json.loads(report).items()}


def one_call(url: str, json_body: str = "") -> tuple[float, bytes]:
    """Milliseconds from the request's first byte to the answer's last, and the answer."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc)
    connection.connect()
    started = time.perf_counter()
    if json_body:
        target, headers = f"{address.path}?{address.query}", {"Content-Type": "application/json"}
        connection.request("POST", target, json_body.encode(), headers)
    else:
        connection.request("GET", address.path)
    answer = connection.getresponse()
    body = answer.read()
    elapsed = time.perf_counter() - started
    connection.close()
    assert answer.status == 200, body
    return elapsed * 1000, body


def all_at_once(urls: Sequence[str]) -> float:
    """Seconds until the last of them is answered."""

    async def call(url: str) -> None:
        address = urlsplit(url)
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        writer.write(f"GET {address.path} HTTP/1.0\r\n\r\n".encode())
        answer = await reader.read()
        writer.close()
        assert answer.startswith(b"HTTP/1.1 200 "), answer

    async def call_all() -> float:
        started = time.perf_counter()
        await asyncio.gather(*map(call, urls))
        return time.perf_counter() - started

    return asyncio.run(call_all())
