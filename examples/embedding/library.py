"""A document is split into passages, which are embedded in parallel and joined into an index."""

import hashlib
import heapq
import os
import re
import textwrap
from operator import mul
from typing import Annotated

from encoder import encode
from fissile_sdk import App, HTTPError, Steps, state
from pydantic import BaseModel, Field

# Characters in a passage, passages in one call of the model, and passages in a document.
PASSAGE = 800
BATCH = 16
MOST_PASSAGES = 2000

# Instances inherit few variables, so the hub's settings are taken from whoever deploys.
HUB = {name: value for name, value in os.environ.items() if name.startswith("HF_HUB_")}
NO_REPORTS = {"HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}

app = App("library", env=HUB | NO_REPORTS)


class Document(BaseModel):
    id: str
    passages: list[str]


class Progress(BaseModel):
    phase: str
    embedded: int
    passages: int


class Match(BaseModel):
    passage: str
    score: float


def split(text: str) -> list[str]:
    """Into paragraphs, and a long one further."""
    paragraphs = (" ".join(each.split()) for each in re.split(r"\n\s*\n", text))
    return [passage for each in paragraphs for passage in textwrap.wrap(each, PASSAGE)]


@app.function(max_instances=4, timeout="5m")
def embed(batch: Document) -> list[list[float]]:
    vectors = encode(batch.passages)
    # It counts once, even if this call is repeated.
    state.add(f"{batch.id}/embedded", len(vectors))
    return vectors


def join(batches: list[Document], vectors: list[list[list[float]]]) -> None:
    """The index is stored in pages, because one value of state holds 256 KiB."""
    for number, (batch, page) in enumerate(zip(batches, vectors, strict=True)):
        state.set(f"{batch.id}/pages/{number}", list(zip(batch.passages, page, strict=True)))
    state.set(f"{batches[0].id}/ready", True)


@app.workflow
def index(step: Steps, document: Document) -> int:
    passages = document.passages
    batches = [
        Document(id=document.id, passages=passages[first : first + BATCH])
        for first in range(0, len(passages), BATCH)
    ]
    vectors = step.map("embed", embed, batches, concurrency=4)
    step.run("join", join, batches, vectors)
    return len(passages)


@app.post("/documents", status=202)
def add(body: bytes) -> dict[str, str]:
    try:
        passages = split(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise HTTPError(400, f"the document is not UTF-8; save it as that ({error})") from error
    if not 0 < len(passages) <= MOST_PASSAGES:
        raise HTTPError(400, f"a document has 1 to {MOST_PASSAGES} passages, not {len(passages)}")
    # The same text has the same id, and so is embedded once.
    document = hashlib.sha256("\n".join(passages).encode()).hexdigest()[:16]
    index.start(Document(id=document, passages=passages), id=document)
    state.set(f"{document}/passages", len(passages))
    return {"id": document}


@app.get("/documents/{document}")
def progress(document: str) -> Progress:
    if not (passages := state.get(f"{document}/passages")):
        raise HTTPError(404, "there is no such document; POST it to /documents")
    # The index outlasts its run's history.
    phase = "Succeeded" if state.get(f"{document}/ready") else index.run(document).phase()
    return Progress(phase=phase, embedded=state.get(f"{document}/embedded", 0), passages=passages)


@app.get("/documents/{document}/search", timeout="5m")
def search(
    document: str, q: Annotated[str, Field(min_length=1, max_length=PASSAGE)]
) -> list[Match]:
    if (phase := progress(document).phase) != "Succeeded":
        raise HTTPError(409, f"the document has no index yet: its run is {phase}")
    (query,) = encode([q])
    matches = (
        Match(passage=passage, score=round(sum(map(mul, query, vector)), 3))
        for page in state.list(f"{document}/pages/")
        for passage, vector in state.get(page)
    )
    return heapq.nlargest(3, matches, key=lambda match: match.score)
