"""Real sentence embeddings: all-MiniLM-L6-v2 on the sentences of Python's own docstrings.

The first call downloads the model from huggingface.co and takes a few minutes; the result is kept.
"""

import re
import sysconfig
from pathlib import Path

import numpy as np

MODEL = "Xenova/all-MiniLM-L6-v2"
KEPT = Path.home() / ".cache" / "gknn-benchmarks" / "sentences.npy"
COUNT = 45_000


def sentences() -> list[str]:
    """Return distinct sentences from the standard library, SciPy and scikit-learn."""
    paths = sysconfig.get_paths()
    folders = [Path(paths["stdlib"]), *(Path(paths["purelib"], n) for n in ("scipy", "sklearn"))]
    found = set()
    for folder in folders:
        for path in folder.rglob("*.py"):
            if "site-packages" not in path.relative_to(folder).parts:
                text = " ".join(path.read_text(errors="replace").replace("#", " ").split())
                found.update(re.findall(r"[A-Z][a-z]*(?: [\w,'()-]+){4,24}\.", text))
    return list(np.random.default_rng(0).permutation(sorted(found))[:COUNT])


def load() -> np.ndarray:
    """Return one 384-feature row for each sentence."""
    if KEPT.exists():
        return np.load(KEPT)
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.padding = None
    model = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"))
    encode = tokenizer.compile().encode
    tokens = [encode(str(sentence)).ids for sentence in sentences()]
    lengths, rows = np.array([len(ids) for ids in tokens]), np.empty((len(tokens), 384), np.float32)
    for length in np.unique(lengths):
        alike = np.flatnonzero(lengths == length)
        for batch in np.array_split(alike, len(alike) // 64 + 1):
            ids = np.array([tokens[i] for i in batch], np.int64)
            given = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
            rows[batch] = model.run(None, given)[0].mean(axis=1)
    KEPT.parent.mkdir(parents=True, exist_ok=True)
    np.save(KEPT, rows)
    return rows
