"""A sentence model, run by ONNX Runtime, that turns text into a vector."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from driftloop.errors import SettingsError

# Where models keep their weights, the quickest first.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MOST_TOKENS = 128
_REMEMBERED_TEXTS = 256


class Embedding:
    """State holds only where the model is, and a digest by which to know it again."""

    def __init__(self, source: str, digest: str | None = None) -> None:
        self.source = source
        self.digest = digest or _load(source).digest

    @property
    def dimensions(self) -> int:
        return len(self.vector("a"))

    def vector(self, text: str) -> list[float]:
        model = _load(self.source)
        if model.digest != self.digest:
            raise SettingsError(
                f"The files of {self.source!r} are not those that the saved model learned with. "
                "Set embedding to a folder that has them, or to their NAME@REVISION on the hub."
            )
        return model.vector(text)


class _SentenceModel:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        self.digest = hashlib.sha256(weights.read_bytes() + tokenizer.read_bytes()).hexdigest()
        settings = Tokenizer.from_file(str(tokenizer))
        settings.padding, settings.truncation = None, Truncation(max_length=_MOST_TOKENS)
        self._tokenizer = settings.compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, ["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self.vector = lru_cache(_REMEMBERED_TEXTS)(self._vector)

    def _vector(self, text: str) -> list[float]:
        """One text at a time: a quantised model's numbers depend on the rest of its batch."""
        tokens = self._tokenizer.encode(text)
        given: dict[str, Any] = {
            "input_ids": tokens.ids,
            "attention_mask": tokens.attention_mask,
            "token_type_ids": tokens.type_ids,
        }
        inputs = {name: np.array([given[name]], np.int64) for name in self._inputs}
        output = self._session.run(None, inputs)[0][0]
        mean = np.atleast_2d(output).mean(axis=0, dtype=np.float64)
        vector: list[float] = (mean / (np.linalg.norm(mean) or 1.0)).astype(np.float32).tolist()
        return vector


@lru_cache(4)
def _load(source: str) -> _SentenceModel:
    try:
        weights = next(filter(None, (_fetch(source, name) for name in _WEIGHTS)), None)
        tokenizer = weights and _fetch(source, _TOKENIZER)
        if not (weights and tokenizer):
            raise FileNotFoundError(f"it needs {_TOKENIZER}, and one of {', '.join(_WEIGHTS)}")
        model = _SentenceModel(weights, tokenizer)
        model.vector("a")
    except ImportError as error:
        raise SettingsError(
            f"embedding needs {error.name}. Install it with: pip install 'driftloop[embedding]'"
        ) from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"The embedding model {source!r} cannot be loaded: {reason.rstrip('.')}. Give a "
            "folder, or the name of an ONNX sentence model on the Hugging Face hub, such as "
            "Xenova/all-MiniLM-L6-v2."
        ) from error
    return model


def _fetch(source: str, name: str) -> Path | None:
    if (folder := Path(source).expanduser()).is_dir():
        return folder / name if (folder / name).is_file() else None
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    repository, _, revision = source.partition("@")
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except EntryNotFoundError:
        return None
