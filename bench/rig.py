"""What the parts of speed.py share: the programs of both sides, the models, and the table that it prints."""

import csv
import functools
import importlib
import multiprocessing
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPO = Path(__file__).resolve().parent.parent
Rows = list[dict[str, str]]

# What holds both sides to an instruction set. ONNX Runtime has no such switch.
CAP_VARIABLES = ("TOXPIPE_CPU", "ATEN_CPU_CAPABILITY", "ONEDNN_MAX_CPU_ISA", "MKL_ENABLE_INSTRUCTIONS")
CAPS = {
    "": (),
    "AVX-512": ("avx512", "avx512", "AVX512_CORE", "AVX512"),
    "AVX2": ("avx2", "avx2", "AVX2", "AVX2"),
}
WIDER = {"AVX-512": "avx512_bf16", "AVX2": "avx512f"}  # the processor's flag for what each cap turns off

# PyTorch allocates its gradients anew in each step, so malloc is told to keep what is freed, on huge pages.
PEER_TUNING = {
    "GLIBC_TUNABLES": f"glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold={1 << 36}",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY": "65536",
}


def shape(layers: int, heads: int, width: int) -> dict[str, int]:
    return dict(num_hidden_layers=layers, num_attention_heads=heads, hidden_size=width, intermediate_size=4 * width)


# A hub name, and a shape to give random weights in, if any.
MODELS: dict[str, tuple[str, dict[str, int]]] = {
    "RoBERTa-base": ("FacebookAI/roberta-base", {}),
    "MiniLM": ("sentence-transformers/all-MiniLM-L6-v2", {}),
    "multilingual MiniLM": ("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", {}),
    "XLM-R": ("FacebookAI/xlm-roberta-base", {}),
    "BERT-large": ("google-bert/bert-base-uncased", shape(24, 16, 1024)),
}

EXPORT = """
version: 1
params: {model: .}
inputs: {model: {model: "${model}"}}
stages: {export: {uses: export, in: {model: model}}}
"""


@dataclass
class Finished:
    """A process that has exited with 0."""

    output: str
    seconds: float
    peak_gb: float


def run(*command: object, cwd: Path = REPO, **variables: str) -> Finished:
    words = [str(word) for word in command]
    with tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        child = subprocess.Popen(words, cwd=cwd, env=os.environ | variables, stdout=subprocess.PIPE, stderr=errors)
        with child:
            assert child.stdout
            output = child.stdout.read().decode()
            _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise RuntimeError(f"{' '.join(words)} failed:\n{output[-2000:]}{errors.read()[-2000:]}")
    return Finished(output, time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9)


def read_rows(path: Path) -> Rows:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t" if path.suffix == ".tsv" else ","))


def write_rows(path: Path, rows: Rows) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def in_turn(sides: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """Gives each side's median over rounds in which they take turns, after a round to warm up."""
    times = [[side() for side in sides] for _ in range(1 + rounds)]
    return [statistics.median(column) for column in zip(*times[1:], strict=True)]


def call_peer(function: str, *args: Any) -> Any:
    return getattr(importlib.import_module("peers"), function)(*args)


class Rig:
    """Both sides, held to one instruction set at a time."""

    def __init__(self, data: Path, work: Path, threads: int, scale: float, tiny: bool) -> None:
        self.data, self.work, self.threads, self.scale, self.tiny = data, work, threads, scale, tiny
        self.processes: dict[str, ProcessPoolExecutor] = {}
        self.instructions = ""
        os.environ |= PEER_TUNING | dict.fromkeys(("GOMAXPROCS", "OMP_NUM_THREADS", "RAYON_NUM_THREADS"), str(threads))
        os.environ |= {"TOXPIPE_STORE": str(work / "store"), "TOXPIPE_NATS": "", "CUDA_VISIBLE_DEVICES": ""}
        run("go", "build", "-o", work, ".", "./bench/engine")
        self.toxpipe, self.engine = work / "toxpipe", work / "engine"

    def cap(self, instructions: str) -> None:
        """Holds the processes that start from now on to an instruction set, or to none."""
        self.instructions = instructions
        for variable in CAP_VARIABLES:
            os.environ.pop(variable, None)
        os.environ.update(zip(CAP_VARIABLES, CAPS[instructions], strict=False))

    def peer(self, function: str, *args: Any) -> Any:
        """Calls a function of peers.py. PyTorch reads its cap once, so each cap has a process."""
        if self.instructions not in self.processes:
            self.processes[self.instructions] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        return self.processes[self.instructions].submit(call_peer, function, *args).result()

    def best(self) -> str:
        """toxpipe's default precision under the cap."""
        return run(self.engine, "-best").output.strip()

    def each_way(self) -> Iterator[str]:
        """Sets each cap that takes something away, and gives its default precision and, with int16, float32 too."""
        flags = Path("/proc/cpuinfo").read_text().split()
        for cap in ["", *(cap for cap, flag in WIDER.items() if flag in flags)]:
            self.cap(cap)
            best = self.best()
            yield from [best, "float32"] if best == "int16" else [best]

    def level(self, precision: str) -> str:
        return f"{precision}, capped to {self.instructions}" if self.instructions else precision

    def end_peers(self) -> None:
        """Frees their memory. The next call starts another."""
        while self.processes:
            self.processes.popitem()[1].shutdown()

    def model(self, name: str) -> Path:
        """A classifier's folder that both sides load."""
        folder, (source, sizes) = self.work / name, MODELS[name]
        if not folder.exists():
            self.peer("save_classifier", source, shape(2, 2, 64) if self.tiny else sizes, folder)
            os.sync()  # or the disk would be busy during a measurement
        return folder

    def export(self, name: str) -> Path:
        """The folder of a model as ONNX."""
        folder = self.work / f"{name} as ONNX"
        if not folder.exists():
            (self.work / "export.yaml").write_text(EXPORT)
            run(self.toxpipe, "run", self.work / "export.yaml", "--set", f"model={self.model(name)}")
            run(self.toxpipe, "get", "last/export.model", folder)
            os.sync()
        return folder

    def cat(self, ref: str) -> Rows:
        path = self.work / "cat.csv"
        path.write_text(run(self.toxpipe, "cat", f"last/{ref}", "--format", "csv").output, encoding="utf-8")
        return read_rows(path)


@functools.cache
def header() -> None:
    print("| work | toxpipe | peer | ratio | target | met |\n|---|--:|--:|--:|--:|---|")


def row(work: str, ours: str, theirs: str = "", ratio: str = "", target: str = "", met: bool | None = None) -> None:
    header()
    verdict = {True: "yes", False: "**no**", None: ""}[met]
    print(f"| {work} | {ours} | {theirs} | {ratio} | {target} | {verdict} |", flush=True)


def figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def race(work: str, ours: float, peers: dict[str, float], target: float | None, posts: int = 0) -> None:
    """Prints how many times faster toxpipe is than the fastest peer. Seconds for some posts are shown as rates."""

    def show(seconds: float) -> str:
        return f"{figure(posts / seconds)}/s" if posts else f"{figure(seconds)} s"

    ratio = min(peers.values()) / ours
    theirs = "; ".join(f"{peer} {show(seconds)}" for peer, seconds in peers.items())
    row(work, show(ours), theirs, f"{ratio:.2f}", f"{target or ''}", ratio >= target if target else None)


def within(work: str, ours: float, limit: float, unit: str, theirs: str = "") -> None:
    row(work, f"{figure(ours)}{unit}", theirs, "", f"{limit}{unit}", ours <= limit)
