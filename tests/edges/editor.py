"""A client of the Debug Adapter Protocol, which asks what VS Code does, in its order."""

import itertools
import json
import socket
from pathlib import Path


class Editor:
    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self._input = self._socket.makefile("rb")
        self._numbers = itertools.count(1)
        self.unread = []

    def __enter__(self):
        return self

    def __exit__(self, *failure):
        self._input.close()
        self._socket.close()

    def attach(self, file=None, *lines):
        self.ask("initialize", adapterID="debugpy", pathFormat="path", linesStartAt1=True)
        mappings = [{"localRoot": str(Path.cwd()), "remoteRoot": "."}]
        attaching = self.send("attach", pathMappings=mappings, justMyCode=True)
        self.next(event="initialized")
        if file:
            source, points = {"path": str(Path(file).absolute())}, [{"line": it} for it in lines]
            placed = self.ask("setBreakpoints", source=source, breakpoints=points)["breakpoints"]
            assert [it["verified"] for it in placed] == [True] * len(lines), placed
        self.ask("setExceptionBreakpoints", filters=[])
        self.ask("configurationDone")
        assert self.next(request_seq=attaching)["success"]

    def stop(self):
        """Waits for the next one, and returns its file and line."""
        self.thread = self.next(event="stopped")["body"]["threadId"]
        self._frame = self.ask("stackTrace", threadId=self.thread)["stackFrames"][0]
        return str(Path(self._frame["source"]["path"]).relative_to(Path.cwd())), self._frame["line"]

    def value(self, expression):
        return self.ask("evaluate", expression=expression, frameId=self._frame["id"])["result"]

    def go(self, how="continue"):
        self.ask(how, threadId=self.thread)

    def ask(self, command, **arguments):
        response = self.next(request_seq=self.send(command, **arguments))
        assert response["success"], response
        return response.get("body")

    def send(self, command, **arguments):
        number = next(self._numbers)
        request = {"seq": number, "type": "request", "command": command, "arguments": arguments}
        body = json.dumps(request).encode()
        self._socket.sendall(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        return number

    def next(self, **fields):
        while not (found := [it for it in self.unread if fields.items() <= it.items()]):
            length = int(self._input.readline().partition(b":")[2])
            self._input.readline()
            self.unread.append(json.loads(self._input.read(length)))
        self.unread.remove(found[0])
        return found[0]
