"""Turns texts into vectors of length one, which lie close together if the texts mean the same."""

from functools import cache
from typing import Any

MODEL = "Xenova/all-MiniLM-L6-v2"
# The model was made for texts of up to this many tokens.
LONGEST = 256


@cache
def load() -> tuple[Any, Any]:
    """The imports are here so that handlers which embed nothing start quickly."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Padding, Tokenizer, Truncation

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding, tokenizer.truncation = Padding(), Truncation(max_length=LONGEST)
    options = onnxruntime.SessionOptions()
    # Instances work side by side, so each takes one core.
    options.intra_op_num_threads = 1
    model = hf_hub_download(MODEL, "onnx/model_quantized.onnx")
    return tokenizer.compile(), onnxruntime.InferenceSession(model, options)


def encode(texts: list[str]) -> list[list[float]]:
    import numpy

    tokenizer, session = load()
    encodings = tokenizer.encode_batch(texts)
    mask = numpy.array([each.attention_mask for each in encodings])
    inputs = {
        "input_ids": numpy.array([each.ids for each in encodings]),
        "token_type_ids": numpy.zeros_like(mask),
        "attention_mask": mask,
    }
    (tokens,) = session.run(["last_hidden_state"], inputs)
    sums = (tokens * mask[..., None]).sum(axis=1)
    return (sums / numpy.linalg.norm(sums, axis=1, keepdims=True)).round(4).tolist()
