"""With the real model, which the first run downloads from Hugging Face."""

import json
import subprocess
import urllib.error
import urllib.request
from pathlib import Path
from urllib.parse import urlencode

import pytest

from tests.support.waiting import eventually

EXAMPLE = Path(__file__).parents[2] / "examples/embedding"
# No question shares a noun or a verb with its passage.
ANSWERS = {
    "Can I bring my puppy?": "Dogs and cats",
    "How do I get on the internet?": "wireless router",
    "I would like to go swimming": "The pool",
    "My head hurts and I feel sick": "A doctor",
}


def request(url, body=None):
    with urllib.request.urlopen(url, body, timeout=300) as response:
        return json.load(response)


def refusal(url, body=None):
    with pytest.raises(urllib.error.HTTPError) as raised:
        request(url, body)
    with raised.value as response:
        return f"{response.code} {json.load(response)['detail']}"


# With cold caches it downloads the libraries and the model.
@pytest.mark.timeout(600)
def test_a_document_is_embedded_with_progress_and_searched_by_meaning(platform):
    deploy = platform.command("deploy", EXAMPLE / "library.py")
    subprocess.run(deploy, env=platform.env, cwd=platform.folder, check=True)
    documents = f"{platform.router}/documents"
    # Each passage of the handbook is in a batch of its own, so a wrong join gives wrong answers.
    filler = "".join(f"\n\nAppendix {number} is left blank." for number in range(15)) + "\n\n"
    text = (EXAMPLE / "handbook.txt").read_text().replace("\n\n", filler)
    added = request(documents, text.encode())
    url, seen = f"{documents}/{added['id']}", []

    def has_ended():
        seen.append(request(url))
        return seen[-1]["phase"] != "Running"

    eventually(has_ended, 300)
    assert seen[-1] == {"phase": "Succeeded", "embedded": 145, "passages": 145}
    counts = [each["embedded"] for each in seen]
    assert counts == sorted(counts)
    assert counts[0] < 145
    assert len(platform.instance_pids("library-embed")) > 1

    for question, answer in ANSWERS.items():
        assert answer in request(f"{url}/search?{urlencode({'q': question})}")[0]["passage"]

    assert request(documents, text.replace("\n", "\r\n").encode("utf-8-sig")) == added
    assert request(url) == seen[-1]
    assert refusal(documents, text.encode("utf-16")).startswith("400 the document is not UTF-8")
    assert refusal(documents, b"a\n\n" * 2001).endswith("1 to 2000 passages, not 2001")
    assert refusal(f"{documents}/other/search?q=tea").startswith("404 ")
