"""The peers' side of speed.py, which calls these functions in a process of their own. Times are in seconds."""

import functools
import os
import re
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
import torch_peer
import transformers
from onnxruntime.quantization import quantize_dynamic
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline, make_union
from threadpoolctl import threadpool_limits
from torch_peer import Texts

transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
has_bfloat16 = torch_peer.has_bfloat16


def timed(work: Callable[..., object], *args: Any) -> float:
    start = time.perf_counter()
    work(*args)
    return time.perf_counter() - start


def save_classifier(name: str, shape: dict[str, int], folder: Path) -> None:
    """Writes a hub model with a new head or, given another shape, random weights in that shape."""
    loader = transformers.AutoModelForSequenceClassification
    config = transformers.AutoConfig.from_pretrained(name, **shape)
    (loader.from_config(config) if shape else loader.from_pretrained(name)).save_pretrained(folder)
    transformers.AutoTokenizer.from_pretrained(name).save_pretrained(folder)


def train(folder: Path, batches: list[Texts], compiled: bool) -> list[float]:
    """Times a step on each batch."""
    model = torch_peer.load(str(folder))
    if compiled:
        model.base_model.compile(dynamic=True)
    trainer = torch_peer.Trainer(model, len(batches))
    return [timed(trainer.step, texts, [i % 2 for i in range(len(texts))]) for texts in batches]


def in_pytorch(folder: Path, compiled: bool = False) -> Callable[[Texts], object]:
    model = torch_peer.for_scoring(torch_peer.load(str(folder)))
    if compiled:
        model.base_model.compile(dynamic=True, options={"freezing": True})
    return functools.partial(torch_peer.probabilities, model)


def in_onnx(folder: Path, int8: bool = False) -> Callable[[Texts], object]:
    path = folder / "model.onnx"
    if int8:
        quantize_dynamic(path, path := path.with_stem("int8"), op_types_to_quantize=["MatMul"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ["OMP_NUM_THREADS"])
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])

    def run(texts: Texts) -> None:
        for batch in torch_peer.by_length(texts, spread=9 / 8):
            lengths = np.array([len(texts[i]) for i in batch])
            real = np.arange(lengths.max()) < lengths[:, None]
            ids = np.zeros(real.shape, np.int64)
            ids[real] = [token for i in batch for token in texts[i]]
            session.run(None, {"input_ids": ids, "attention_mask": real.astype(np.int64)})

    return run


SCORERS: dict[str, Callable[[Path], Callable[[Texts], object]]] = {
    "PyTorch": in_pytorch,
    "PyTorch compiled": functools.partial(in_pytorch, compiled=True),
    "ONNX Runtime": in_onnx,
    "ONNX Runtime int8": functools.partial(in_onnx, int8=True),
}


@functools.lru_cache(maxsize=2)
def scorer(peer: str, folder: Path) -> Callable[[Texts], object]:
    return SCORERS[peer](folder)


@functools.cache
def tokenizer(name: str, max_tokens: int) -> Callable[[list[str]], list[Any]]:
    """The quickest call of `tokenizers`: it skips the offsets, as toxpipe does."""
    words = transformers.AutoTokenizer.from_pretrained(name).backend_tokenizer
    words.no_padding()
    words.enable_truncation(max_tokens)
    return words.encode_batch_fast


def score(peer: str, folder: Path, requests: list[list[str]]) -> float:
    """Times tokenizing and scoring each request in turn, with the model loaded."""
    run, encode = scorer(peer, folder), tokenizer(str(folder), 512)
    return timed(lambda: [run([text.ids for text in encode(texts)]) for texts in requests])


def tokenize(name: str, texts: list[str]) -> float:
    return timed(tokenizer(name, 96), texts)


def tfidf(train: list[dict[str, str]], validation: list[str], threads: int) -> tuple[float, list[float]]:
    """Times learning the terms, fitting and scoring, and gives each validation text's probability of label 1."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    chars = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), min_df=2, sublinear_tf=True)
    model = make_pipeline(make_union(words, chars), LogisticRegression(C=4, max_iter=3000))
    with threadpool_limits(threads):
        start = time.perf_counter()
        found = model.fit([row["text"] for row in train], [row["label"] for row in train]).predict_proba(validation)
        return time.perf_counter() - start, found[:, 1].tolist()


def rnn(train: list[dict[str, str]], validation: list[dict[str, str]], bfloat16: bool) -> float:
    """Times the rnn stage's default recipe, from texts to the last epoch's validation loss."""
    start, nn, width = time.perf_counter(), torch.nn, 300
    words = [re.findall(r"\w+|[^\w\s]", row["text"].lower())[:256] for row in train + validation]
    counts = Counter(word for text in words[: len(train)] for word in text)
    known = {word: i + 1 for i, word in enumerate(word for word, count in counts.items() if count >= 5)}
    texts = [torch.tensor([known.get(word, 0) for word in text]) for text in words]
    classes = torch.tensor([int(row["label"]) for row in train + validation])
    layers = nn.Embedding(len(known) + 1, width), nn.RNN(width, width, 2, dropout=0.5), nn.Linear(width, 2)
    (embed, recur, classify), drop = layers, nn.Dropout(0.5)
    model = nn.ModuleList([*layers, drop])
    optimizer = torch.optim.Adam(model.parameters(), 5e-4, fused=True)

    def loss(rows: torch.Tensor) -> Any:
        ids = nn.utils.rnn.pack_sequence([texts[i] for i in rows.tolist()], enforce_sorted=False)
        with torch.autocast("cpu", torch.bfloat16, enabled=bfloat16):
            _, final = recur(ids._replace(data=drop(embed(ids.data))))
            return nn.functional.cross_entropy(classify(drop(final[-1])), classes[rows])

    for _ in range(10):
        model.train()
        for rows in torch.randperm(len(train)).split(512):
            loss(rows).backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.inference_mode():
            model.eval()
            loss(torch.arange(len(train), len(texts)))
    return time.perf_counter() - start


def versions() -> str:
    return ", ".join(f"{library.__name__} {library.__version__}" for library in (torch, transformers, onnxruntime))
