"""Serves the app's own handlers with FastAPI, on the listening socket on descriptor 0."""

import socket

import uvicorn
from fastapi import FastAPI

from benchmarks.functions import typed_app

app = FastAPI()
app.post("/typed/orders/{number}")(typed_app.quote)
app.post("/typed/async/{number}")(typed_app.quote_async)

config = uvicorn.Config(app, loop="uvloop", http="httptools", access_log=False, log_level="error")
uvicorn.Server(config).run([socket.socket(fileno=0)])
