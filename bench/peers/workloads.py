"""The data that libraries are compared on, and the centroids that all start from."""

import gzip
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

FASHION = Path("/usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz")
WORDNET = Path("/usr/share/wordnet")


def geo(rng: np.random.Generator) -> np.ndarray:
    """10,023,380 x 2 float64 map coordinates in metres: towns of very unequal size."""
    n, towns = 10_023_380, 3000
    centres = rng.uniform((150e3, 50e3), (650e3, 950e3), (towns, 2))
    sizes = 1.0 / np.arange(1, towns + 1)
    town = rng.choice(towns, n, p=sizes / sizes.sum())
    spread = 1500.0 + 15000.0 * np.sqrt(sizes)
    return np.round(centres[town] + rng.standard_normal((n, 2)) * spread[town, None], 2)


def fingerprints(rng: np.random.Generator) -> np.ndarray:
    """49,999 x 128 float64 zeros and ones in families: many exact ties, some duplicates."""
    n, families = 49_999, 4000
    scaffolds = rng.random((families, 128)) < rng.beta(1.2, 3.0, 128)
    flips = rng.random((n, 128)) < rng.uniform(0.0, 0.15, (n, 1))
    return (scaffolds[rng.integers(families, size=n)] ^ flips).astype(np.float64)


def fashion(_: np.random.Generator) -> np.ndarray:
    """60,000 x 784 float32 real images: Fashion-MNIST (Debian's dataset-fashion-mnist)."""
    if not FASHION.exists():
        raise FileNotFoundError(f"{FASHION} is absent; install dataset-fashion-mnist")
    pixels = np.frombuffer(gzip.decompress(FASHION.read_bytes()), np.uint8, offset=16)
    return pixels.reshape(-1, 784).astype(np.float32)


def embeddings(rng: np.random.Generator) -> np.ndarray:
    """200,000 x 384 float32 unit vectors: overlapping topics, a slowly decaying spectrum."""
    n, d, topics = 200_000, 384, 1500
    scale = np.arange(1, d + 1) ** -0.4
    x = 0.6 * rng.standard_normal((topics, d))[rng.integers(topics, size=n)]
    x = (x + rng.standard_normal((n, d))) * scale
    x = x @ np.linalg.qr(rng.standard_normal((d, d)))[0] + 0.1 * rng.standard_normal(d)
    return np.asarray(x / np.linalg.norm(x, axis=1, keepdims=True), np.float32)


def noise(rng: np.random.Generator) -> np.ndarray:
    """250,000 x 50 float32 with no structure at all: the worst case for pruning."""
    return rng.standard_normal((250_000, 50), dtype=np.float32)


def glosses() -> list[str]:
    """The 117,659 definitions of WordNet 3.0 (Princeton University)."""
    if not WORDNET.exists():
        raise FileNotFoundError(f"{WORDNET} is absent; install wordnet-base")
    parts = (WORDNET / f"data.{part}" for part in ("noun", "verb", "adj", "adv"))
    lines = (line for part in parts for line in part.read_text().splitlines())
    return [line.split("| ", 1)[1].strip() for line in lines if not line.startswith(" ")]


def sentences(_: np.random.Generator) -> np.ndarray:
    """117,659 x 384 float32 real sentence embeddings: `glosses` through all-MiniLM-L6-v2."""
    from huggingface_hub import hf_hub_download
    from onnxruntime import InferenceSession
    from tokenizers import Tokenizer

    model = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.enable_truncation(16)
    encoder = InferenceSession(hf_hub_download(model, "onnx/model_quantized.onnx"))
    tokens = [encoding.ids for encoding in tokenizer.encode_batch(glosses())]
    lengths = np.array([len(ids) for ids in tokens])
    x = np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):
        rows = np.flatnonzero(lengths == length)
        for batch in np.array_split(rows, -(-len(rows) // 64)):
            ids = np.array([tokens[row] for row in batch])
            feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            x[batch] = encoder.run(None, feed)[0].mean(axis=1)
    return np.asarray(x / np.linalg.norm(x, axis=1, keepdims=True))


def gpt2(_: np.random.Generator) -> np.ndarray:
    """50,257 x 768 float32 real token embeddings: a flat spectrum, and hubs that starve others."""
    from huggingface_hub import hf_hub_download
    from safetensors import safe_open

    with safe_open(hf_hub_download("openai-community/gpt2", "model.safetensors"), "np") as file:
        return np.asarray(file.get_tensor("wte.weight"))


def sentinel(rng: np.random.Generator) -> np.ndarray:
    """20,000 x 32 float64 in which a fifth of one column is the missing-value code -99999."""
    x = rng.standard_normal((20_000, 32))
    x[rng.random(len(x)) < 0.2, 0] = -99999
    return x


def clumps(rng: np.random.Generator) -> np.ndarray:
    """20,000 x 32 float64 in ten clumps, a million times farther apart than they are wide."""
    centres = rng.uniform(0, 1e6, (10, 32))
    return centres[rng.integers(10, size=20_000)] + rng.standard_normal((20_000, 32))


def counts(rng: np.random.Generator) -> np.ndarray:
    """40,000 x 12 float64 counts, nearly all 0: there are fewer distinct rows than clusters."""
    return rng.poisson(0.02, (40_000, 12)).astype(np.float64)


def stamped(rng: np.random.Generator) -> np.ndarray:
    """20,000 x 16 float64 whose first column is a month's start, in seconds since 1970."""
    x = rng.standard_normal((20_000, 16))
    x[:, 0] = 1.6e9 + 2_629_800 * rng.integers(24, size=len(x))
    return x


def tails(rng: np.random.Generator) -> np.ndarray:
    """30,000 x 8 float64 amounts with heavy tails, as money and file sizes have."""
    return np.exp(2 * rng.standard_normal((30_000, 8)))


def blobs(rows: int, features: int, count: int, dtype: str, rng: np.random.Generator) -> np.ndarray:
    """Overlapping round clusters of unequal size."""
    centres = 2 * rng.standard_normal((count, features))
    members = centres[rng.choice(count, rows, p=rng.dirichlet(np.full(count, 2.0)))]
    return np.asarray(members + rng.standard_normal((rows, features)), dtype)


Recipe = tuple[Callable[[np.random.Generator], np.ndarray], int]
REFERENCE: dict[str, Recipe] = {
    "sentences": (sentences, 4096),
    "gpt2": (gpt2, 2048),
    "fashion": (fashion, 1024),
    "embeddings": (embeddings, 4096),
    "geo": (geo, 100),
    "fingerprints": (fingerprints, 9000),
    "noise": (noise, 10_000),
}
AWKWARD: dict[str, Recipe] = {
    "sentinel": (sentinel, 500),
    "clumps": (clumps, 500),
    "counts": (counts, 500),
    "stamped": (stamped, 500),
    "tails": (tails, 400),
}
NAMED = {**REFERENCE, **AWKWARD}
GROUPS = {
    "reference": list(REFERENCE),
    "awkward": list(AWKWARD),
    "real-embeddings": ["sentences", "gpt2"],
    "small": "150x4-k3-f64 1000x10-k8-f64 2000x64-k10 10000x2-k20-f64 20000x20-k50".split(),
    "shapes": (
        "1000000x3-k16 1000000x8-k256-f64 500000x16-k8 200000x32-k1000 100000x128-k10-f64 "
        "50000x768-k256 5000x4096-k32"
    ).split(),
}


def recipe(name: str) -> Recipe:
    """A named workload, or blobs of a shape written as ROWSxFEATURES-kK, with -f64 for float64."""
    if name in NAMED:
        return NAMED[name]
    match = re.fullmatch(r"(\d+)x(\d+)-k(\d+)(-f64)?", name)
    if not match or not 0 < int(match[3]) <= int(match[1]):
        known = ", ".join([*NAMED, *GROUPS])
        raise ValueError(f"no workload {name!r}: use {known}, or a shape such as 150x4-k3-f64")
    rows, features, k = map(int, match.group(1, 2, 3))
    return partial(blobs, rows, features, k, "float64" if match[4] else "float32"), k


def files(name: str, folder: Path) -> tuple[Path, Path]:
    """The workload's rows and its start as .npy files, written on first use."""
    data, start = folder / f"{name}.npy", folder / f"{name}.init.npy"
    if not (data.exists() and start.exists()):
        make, k = recipe(name)
        rng = np.random.default_rng(1)
        x = make(rng)
        candidates = x[rng.choice(len(x), min(2 * k, len(x)), replace=False)]
        distinct = np.sort(np.unique(candidates, axis=0, return_index=True)[1])
        folder.mkdir(parents=True, exist_ok=True)
        np.save(data, x)
        np.save(start, candidates[np.resize(distinct, k)])
    return data, start
