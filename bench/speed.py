#!/usr/bin/env python3
"""Times toxpipe beside its fastest peers on this CPU, and prints a Markdown table. Run it on a quiet Linux machine.

  bench/speed.py DATA [PART...]

DATA is the folder that TOXPIPE_TEST_DATA names. docs/performance.md has the method. The parts:
"""

import argparse
import importlib.util
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from rig import MODELS, REPO, Rig, header, in_turn, race, read_rows, run, within, write_rows

BASE = "RoBERTa-base"
WARMUP, ROUNDS = 2, 5
KEPT_SHARE = 0.4  # of the unlabelled posts, in the run of docs/experiment.md


@dataclass
class Shape:
    """A model and its input, for training and for scoring."""

    name: str
    model: str = BASE
    texts: str = "posts"  # or long, or korean
    batch: int = 16
    steps: int = 5
    scored: int = 256
    at_once: int = 0  # texts in a request to score; 0 is all
    head: str = "standard"  # toxpipe's; PyTorch always has the standard one, which costs least


USUAL = Shape(BASE, steps=15)
SHAPES = [
    Shape("batches of 1", batch=1, steps=9, scored=32, at_once=1),
    Shape("batches of 64", batch=64, steps=3, scored=192, at_once=64),
    Shape("512-token comments", texts="long", batch=4, steps=3, scored=8),
    Shape("MiniLM", "MiniLM", steps=15, scored=512),
    Shape("Korean, multilingual MiniLM", "multilingual MiniLM", "korean", steps=9),
    Shape("XLM-R", "XLM-R", scored=128),
    Shape("BERT-large", "BERT-large", steps=3, scored=64),
]


def texts_of(rig: Rig, kind: str, count: int) -> list[str]:
    if kind == "korean":
        return [row["comments"] for row in read_rows(rig.data / "korean/train.tsv")[:count]]
    posts = [row["text"] for row in read_rows(rig.data / "toxicdet/unlabeled.csv")]
    if kind == "long":
        return [" ".join(posts[32 * i : 32 * i + 32]) for i in range(count)]
    return posts[:count]


def time_steps(rig: Rig, shape: Shape, precision: str = "", compiled: bool = False) -> tuple[float, dict[str, float]]:
    """The median step of each side. PyTorch is given the batches that toxpipe made."""
    model, table = rig.model(shape.model), rig.work / "steps.csv"
    texts = texts_of(rig, shape.texts, (WARMUP + shape.steps) * shape.batch)
    write_rows(table, [{"text": text, "label": str(i % 2)} for i, text in enumerate(texts)])
    sizes: tuple[object, ...] = ("-batch", shape.batch, "-warmup", WARMUP, "-steps", shape.steps, "-max-tokens", 512)
    sizes += ("-precision", precision, "-head", shape.head)
    lines = run(rig.engine, "-each-step", "-model", model, "-table", table, *sizes).output.splitlines()
    steps = [json.loads(line) for line in lines]
    ours = [step["seconds"] for step in steps]
    theirs = rig.peer("train", model, [step["texts"] for step in steps], compiled)
    peer = "PyTorch compiled" if compiled else "PyTorch"
    return statistics.median(ours[WARMUP:]), {peer: statistics.median(theirs[WARMUP:])}


def time_scoring(rig: Rig, shape: Shape, *peers: str, precision: str = "auto") -> tuple[float, dict[str, float]]:
    """The median time of each side to answer the requests. toxpipe's go through a pipe to one `predict`."""
    texts, size = texts_of(rig, shape.texts, shape.scored), shape.at_once or shape.scored
    requests = [texts[i : i + size] for i in range(0, len(texts), size)]
    folders = [rig.export(shape.model) if "ONNX" in peer else rig.model(shape.model) for peer in peers]
    command = [str(rig.toxpipe), "predict", str(rig.model(shape.model)), "--precision", precision]
    command += ["--input-format", "jsonl", "--format", "jsonl"]
    child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1)
    with child, ThreadPoolExecutor() as pool:

        def ours() -> float:
            assert child.stdin and child.stdout
            start = time.perf_counter()
            for request in requests:
                # From another thread, since the answers could fill their pipe before the request is written.
                pool.submit(child.stdin.write, "".join(json.dumps({"text": text}) + "\n" for text in request))
                if not all(child.stdout.readline() for _ in request):
                    raise RuntimeError(f"{' '.join(command)} ended early")
            return time.perf_counter() - start

        sides = [partial(rig.peer, "score", *side, requests) for side in zip(peers, folders, strict=True)]
        our_time, *their_times = in_turn([ours, *sides], ROUNDS)
    return our_time, dict(zip(peers, their_times, strict=True))


def aim(rig: Rig, with_bfloat16: float, without: float) -> float:
    return with_bfloat16 if rig.peer("has_bfloat16") else without


def race_step(rig: Rig, precision: str, compiled: bool = False) -> None:
    race(f"training step, {rig.level(precision)}", *time_steps(rig, USUAL, precision, compiled), aim(rig, 2, 1.6))


def race_scoring(rig: Rig, precision: str, *peers: str) -> None:
    times = time_scoring(rig, USUAL, *peers, precision=precision)
    race(f"scoring, {rig.level(precision)}", *times, aim(rig, 1.5, 1.25), USUAL.scored)


def step(rig: Rig) -> None:
    """a training step: as it comes, and capped to each narrower instruction set, in int16 and float32"""
    for precision in rig.each_way():
        race_step(rig, precision)


def score(rig: Rig) -> None:
    """scoring, in the same ways"""
    for precision in rig.each_way():
        # ONNX Runtime has no bfloat16 on a CPU, and cannot be capped.
        peers = ["PyTorch"] if precision == "bfloat16" or rig.instructions == "AVX2" else ["PyTorch", "ONNX Runtime"]
        race_scoring(rig, precision, *peers)


def int8(rig: Rig) -> None:
    """scoring in int8, against PyTorch's best and ONNX Runtime's dynamic int8"""
    ours, peers = time_scoring(rig, USUAL, "PyTorch", "ONNX Runtime int8", precision="int8")
    for (peer, seconds), target in zip(peers.items(), (2.5, None), strict=True):
        race("scoring, int8", ours, {peer: seconds}, target, USUAL.scored)


def shapes(rig: Rig) -> None:
    """training and scoring on other models, lengths and batch sizes"""
    rig.end_peers()  # BERT-large needs their memory
    for shape in SHAPES:
        race(f"training step, {shape.name}", *time_steps(rig, shape), 1.3)
        race(f"scoring, {shape.name}", *time_scoring(rig, shape, "PyTorch"), 1, shape.scored)
    many = Shape("MiniLM, ten times the rows", "MiniLM", scored=5120)
    race(f"scoring, {many.name}", *time_scoring(rig, many, "PyTorch"), 1, many.scored)


def heads(rig: Rig) -> None:
    """a training step of a tagger, and under each convolutional head"""
    for head in ("token", "cnn", "layers-cnn", "multi-cnn"):
        race(f"training step, the head `{head}`", *time_steps(rig, Shape(head, head=head, steps=7)), 1.3)


def go_benchmark(rig: Rig, package: str, pattern: str, *flags: str) -> str:
    command = ("go", "test", "-run", "^$", "-bench", pattern, "-benchtime", "5x", *flags, package)
    return run(*command, TOXPIPE_TEST_DATA=str(rig.data)).output


def tokenize(rig: Rig) -> None:
    """WordPiece, BPE and Unigram, against tokenizers"""
    texts = [row["text"] for row in read_rows(rig.data / "toxicdet/unlabeled.csv")]
    kinds = {"WordPiece": MODELS["MiniLM"][0], "BPE": MODELS[BASE][0], "Unigram": MODELS["XLM-R"][0]}
    names = "|".join(Path(name).name for name in kinds.values())
    output = go_benchmark(rig, "./internal/tokenizer", f"Tokenizer/^({names})$/encode", "-tags", "integration")
    nanoseconds = dict(re.findall(r"Tokenizer/(\S+)/encode\S*\s+\d+\s+(\d+) ns/op", output))
    for kind, name in kinds.items():
        [theirs] = in_turn([partial(rig.peer, "tokenize", name, texts)], 5)
        race(f"tokenizing, {kind}", int(nanoseconds[Path(name).name]) / 1e9, {"tokenizers": theirs}, 2, len(texts))


BASELINE = """
version: 1
params: {data: .}
inputs: {train: {table: "${data}/train.csv"}}
stages:
  split: {uses: split, in: {rows: train}}
  fit: {uses: KIND, in: {train: split.train, validation: split.validation}}
  predict: {uses: predict, in: {model: fit.model, rows: split.validation}}
"""


def baseline(rig: Rig, kind: str) -> Callable[[], float]:
    """Runs a stage that needs no pretrained model, and gives a function that times its task in a new store."""
    (rig.work / "baseline.yaml").write_text(BASELINE.replace("KIND", kind))
    command = (rig.toxpipe, "run", rig.work / "baseline.yaml", "--set", f"data={rig.data / 'toxicdet'}")
    run(*command)

    def ours() -> float:
        with tempfile.TemporaryDirectory(dir=rig.work) as store:
            tasks = json.loads(run(*command, "--json", "--store", store).output)["tasks"]
        return next(task["seconds"] for task in tasks if task["stage"] == "fit")

    return ours


def rnn(rig: Rig) -> None:
    """the rnn stage, against nn.RNN in float32 and bfloat16"""
    ours, tables = baseline(rig, "rnn"), (rig.cat("split.train"), rig.cat("split.validation"))
    theirs = [partial(rig.peer, "rnn", *tables, bfloat16) for bfloat16 in {False, rig.peer("has_bfloat16")}]
    our_time, *their_times = in_turn([ours, *theirs], 1)
    race("RNN: ten epochs", our_time, {"PyTorch": min(their_times)}, 1.3)


def tfidf(rig: Rig) -> None:
    """the tfidf stage, against scikit-learn"""

    def theirs(threads: int) -> float:
        seconds, found = rig.peer("tfidf", train, [row["text"] for row in scored], threads)
        if max(abs(p - float(row["p_1"])) for p, row in zip(found, scored, strict=True)) > 0.05:
            raise RuntimeError("scikit-learn and toxpipe have fitted different models")
        return seconds

    ours = baseline(rig, "tfidf")
    train, scored = rig.cat("split.train"), rig.cat("predict.predictions")
    our_time, *their_times = in_turn([ours, partial(theirs, 1), partial(theirs, rig.threads)], 5)
    race("TF-IDF: fit, and score the validation rows", our_time, {"scikit-learn": min(their_times)}, None)


PIPELINE = "import sys, transformers; print(transformers.pipeline('text-classification', sys.argv[1])(sys.argv[2]))"


def cold(rig: Rig) -> None:
    """`predict` on one line, from start to exit, against a transformers pipeline"""
    model, [post], path = rig.model(BASE), texts_of(rig, "posts", 1), rig.work / "line.txt"
    path.write_text(post + "\n")
    commands = ((rig.toxpipe, "predict", model, path), (sys.executable, "-c", PIPELINE, model, post))
    ours, theirs = in_turn([partial(lambda command: run(*command).seconds, command) for command in commands], ROUNDS)
    race("`predict` on one line, from a cold start", ours, {"pipeline": theirs}, 10)


def store(rig: Rig) -> None:
    """a cached run, and the commands that read a store of 1,000 runs"""
    script = ("sh", "-c", 'bench/inspect.sh "$0" 2>&1', rig.toxpipe)
    times = defaultdict(list)
    for seconds, command in re.findall(r"([\d.]+) elapsed: (.*)", run(*script, ROUNDS="5", TOXPIPE_STORE="").output):
        times[command].append(float(seconds))
    within("a cached run, with 1,000 runs stored", statistics.median(times["demo --offline"]), 0.2, " s")
    for command in ("runs", "ls", "show", "cat last/evaluate.predictions -n 10"):
        within(f"`{command.split()[0]}`, with 1,000 runs stored", statistics.median(times[command]), 0.2, " s")


def cut_dag(rig: Rig, scale: float) -> tuple[Path, list[object]]:
    """Gives a folder with a share of each table, and the command that runs dag.yaml on them, in a new store."""
    folder = Path(tempfile.mkdtemp(dir=rig.work))
    command: list[object] = [rig.toxpipe, "run", "--set", f"data={folder}", "--set", f"model={rig.model(BASE)}"]
    names = ("train", "unlabeled", "test", "hidden_test")
    whole = {name: read_rows(rig.data / f"toxicdet/{name}.csv") for name in names}
    tables = {name: rows[: round(scale * len(rows))] for name, rows in whole.items()}
    if scale < 1:
        # A teacher of few rows is sure of nothing. So it keeps the usual share, and the student scores the rest.
        kept = round(KEPT_SHARE * len(tables["unlabeled"]))
        tables["hidden_test"] += tables["unlabeled"][kept:]
        del tables["unlabeled"][kept:]
        command += ["--set", "pseudo.above=0.5", "--set", "pseudo.below=0.5"]
    for name, rows in tables.items():
        write_rows(folder / f"{name}.csv", rows)
    os.environ["TOXPIPE_STORE"] = str(folder / "store")
    return folder, command


def race_dag(rig: Rig) -> float:
    folder, command = cut_dag(rig, rig.scale)
    work, target = f"dag.yaml on {rig.scale:.0%} of the rows, {rig.level(rig.best())}", aim(rig, 2, 1.5)
    rig.end_peers()
    ours, again = run(*command), run(*command)
    for name, ref in {"train": "split.train", "validation": "split.validation", "kept": "pseudo.kept"}.items():
        write_rows(folder / f"{name}.csv", rig.cat(ref))
    theirs = run(sys.executable, REPO / "bench/torch_peer.py", rig.model(BASE), folder, folder)
    race(work, ours.seconds, {"PyTorch": theirs.seconds}, target)
    within("its peak memory", ours.peak_gb, 3, " GB", f"PyTorch {theirs.peak_gb:.2f} GB")
    within("the same again, from the cache", again.seconds, 0.2, " s")
    shutil.rmtree(folder)
    return ours.seconds


def dag(rig: Rig) -> None:
    """dag.yaml from start to exit, against the same recipe in PyTorch; and its share spent on checkpoints"""
    seconds = race_dag(rig)
    # With a dozen rows, little is left but to hash, store and load models. A whole run takes one snapshot.
    command = [*cut_dag(rig, 0.003)[1], "--set", "epochs=1"]
    bare = run(*command, "--until", "teacher").seconds + run(*command, "--snapshot-every", "1ms").seconds
    whole = bare + max(seconds - bare, 0) / rig.scale
    within(f"checkpoints: {bare:.1f} s of a whole run's {whole:.0f} s", 100 * bare / whole, 3, "%")


def dag_avx2(rig: Rig) -> None:
    """dag.yaml capped to AVX2"""
    rig.cap("AVX2")
    race_dag(rig)


def compiled(rig: Rig) -> None:
    """a step and scoring against torch.compile, whose minutes of compiling are not counted"""
    race_step(rig, rig.best(), compiled=True)
    race_scoring(rig, rig.best(), "PyTorch compiled")


def quote(output: str) -> None:
    print(f"\n```\n{output.strip()}\n```\n", flush=True)
    header.cache_clear()


def ops(rig: Rig) -> None:
    """a step's time by op, and each product as a share of the cores' measured peak"""
    quote(go_benchmark(rig, "./internal/compute/cpu", "^BenchmarkOps$"))


def cluster(rig: Rig) -> None:
    """the scheduler, against Snakemake and Ray Tune if this Python has them"""
    peers = " ".join(peer for peer in ("snakemake", "ray") if importlib.util.find_spec(peer))
    quote(run(REPO / "bench/scheduler.sh", PYTHON=sys.executable, PEERS=peers).output)


def ui(rig: Rig) -> None:
    """the site's pages, on 1,000 runs and a million rows"""
    quote(go_benchmark(rig, "./internal/web", "."))


DEFAULT = [step, score, int8, shapes, heads, rnn, tokenize, tfidf, cold, store, dag, ops, cluster, ui]
PARTS = {part.__name__.replace("_", "-"): part for part in (*DEFAULT, dag_avx2, compiled)}


def hardware(rig: Rig) -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    processor = found[1] if found else os.uname().machine
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1e9
    return f"{processor}, {rig.threads} of {os.cpu_count()} cores, {memory:.0f} GB; {rig.peer('versions')}"


def main() -> None:
    listing = [f"  {name:12}{p.__doc__}{'' if p in DEFAULT else ' (only if named)'}" for name, p in PARTS.items()]
    parser = argparse.ArgumentParser(
        description="\n".join([str(__doc__), *listing]), formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar="part")
    parser.add_argument("--scale", type=float, default=0.1, help="the share of dag.yaml's rows, up to 1 (0.1)")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="for both sides (all)")
    parser.add_argument("--tiny", action="store_true", help="two-layer models, to try the command")
    args = parser.parse_intermixed_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"{', '.join(unknown)}: the parts are {', '.join(PARTS)}")
    if not 0.01 <= args.scale <= 1:
        parser.error("--scale is from 0.01 to 1")

    failed, load = [], os.getloadavg()[0]
    with tempfile.TemporaryDirectory() as work:
        rig = Rig(args.data.resolve(), Path(work), args.threads, args.scale, args.tiny)
        rig.cap("")
        print(f"{hardware(rig)}; load {load:.1f} at the start{'; TINY MODELS' * args.tiny}\n", flush=True)
        for part in [PARTS[name] for name in args.parts] or DEFAULT:
            start = time.perf_counter()
            rig.cap("")
            try:
                part(rig)
            except Exception:  # the other parts are still worth their figures
                traceback.print_exc()
                failed.append(part.__name__)
                rig.end_peers()
            print(f"{part.__name__} took {time.perf_counter() - start:.0f} s", file=sys.stderr)
        rig.end_peers()
    if failed:
        sys.exit(f"failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
