import asyncio
import os
import sys
from pathlib import Path

from fastapi import Response
from fissile_sdk import publish


async def main(request):
    body = await request.body()
    match request.headers.get("X-Probe"):
        case "request":
            url = request.url
            return Response(f"{request.method} {url.path}?{url.query} {request.headers['X-Note']}")
        case "teapot":
            return Response("tea", 418, {"X-Pot": "brown"})
        case "fail":
            raise ValueError("probe failed")
        case "log":
            print(body.decode(), file=sys.stderr)
        case "sleep":
            print("asleep", file=sys.stderr)
            await asyncio.sleep(float(body))
            print("awake", file=sys.stderr)
        case "secret":
            secret = Path(os.environ["FISSILE_SECRETS_DIR"], "default/vault/key")
            return Response(f"{await asyncio.to_thread(secret.read_text)} {os.environ['COLOUR']}")
        case "parameter":
            return Response(request.headers["X-Fission-Params-User_id"])
        case "publish":
            publish(body.decode(), "fanned")
    return Response(body)
