"""An image that is not ours: it knows Fission's contract and nothing else, and dies at SIGTERM.

With SCRATCH it writes there before it loads or builds, as some of Fission's do in root's folders.
"""

import json
import os
import shutil
import signal
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl
from urllib.request import urlopen

loads = []


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(body) if body else None
        try:
            Path(os.environ.get("SCRATCH", "/tmp/scratch")).touch()
        except OSError as error:
            self.answer({"buildLogs": f"{error}\n"}, 500)
            return
        if self.path == "/":
            shutil.copytree(f"/packages/{request['srcPkgFilename']}", "/packages/built")
            self.answer({"artifactFilename": "built", "buildLogs": f"ran {request['command']}\n"})
            return
        path = Path(request["filepath"] if request else "/userfunc/user")
        code = sorted(entry.name for entry in path.iterdir()) if path.is_dir() else path.read_text()
        loads.append({"path": self.path, "request": request, "code": code})
        self.answer({}, 202)

    def do_GET(self):
        query = dict(parse_qsl(self.path.partition("?")[2]))
        if nap := query.get("nap"):
            print("napping", flush=True)
            time.sleep(float(nap))
        found = {"loads": loads, "variables": dict(os.environ), "user": os.getuid()}
        if event := query.get("wsevent"):
            found["fetcher"] = urlopen(f"http://127.0.0.1:8000/wsevent/{event}").status
        self.answer(found)

    def answer(self, value, status=200):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, lambda *_: os._exit(1))
    ThreadingHTTPServer(("0.0.0.0", int(os.environ["PORT"])), Handler).serve_forever()
