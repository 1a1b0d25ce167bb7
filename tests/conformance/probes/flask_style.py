import os
import sys
import time
from pathlib import Path

from fissile_sdk import publish
from flask import request


def main():
    body = request.get_data()
    match request.headers.get("X-Probe"):
        case "request":
            return f"{request.method} {request.full_path} {request.headers['X-Note']}"
        case "teapot":
            return "tea", 418, {"X-Pot": "brown"}
        case "fail":
            raise ValueError("probe failed")
        case "log":
            print(body.decode(), file=sys.stderr)
        case "sleep":
            print("asleep", file=sys.stderr)
            time.sleep(float(body))
            print("awake", file=sys.stderr)
        case "secret":
            secret = Path(os.environ["FISSILE_SECRETS_DIR"], "default/vault/key").read_text()
            return f"{secret} {os.environ['COLOUR']}"
        case "parameter":
            return request.headers["X-Fission-Params-User_id"]
        case "publish":
            publish(body.decode(), "fanned")
    return body
