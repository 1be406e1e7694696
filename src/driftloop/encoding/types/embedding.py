"""A sentence model, run by ONNX Runtime, that turns text into a vector."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np

from driftloop.errors import SettingsError

# Where models keep their weights, the quickest first.
_WEIGHTS = ("onnx/model_quantized.onnx", "onnx/model.onnx", "model_quantized.onnx", "model.onnx")
_TOKENIZER = "tokenizer.json"
_MOST_TOKENS = 128
_REMEMBERED_TEXTS = 256


class Embedding:
    """State holds only where the model is, its commit there, and a digest to know it again by."""

    def __init__(self, source: str, digest: str | None = None, revision: str | None = None) -> None:
        self.source, self.revision = source, revision
        self.digest = digest or _load(source).digest
        if digest is None:
            self.pin()

    @classmethod
    def restored(cls, state: dict[str, Any]) -> Self:
        revision = state.get("revision")
        return cls(str(state["source"]), str(state["digest"]), revision and str(revision))

    def pin(self) -> None:
        """Load the model now, and keep to the commit that it came from."""
        self.revision = self._model().revision

    def export(self) -> dict[str, Any]:
        return {"source": self.source, "digest": self.digest, "revision": self.revision}

    @property
    def dimensions(self) -> int:
        return len(self.vector("a"))

    def vector(self, text: str) -> list[float]:
        return self._model().vector(text)

    def _model(self) -> "_SentenceModel":
        pinned = self.revision and not _folder(self.source)
        model = _load(f"{self.source.partition('@')[0]}@{self.revision}" if pinned else self.source)
        if model.digest != self.digest:
            raise SettingsError(
                f"The files of {self.source!r} are not those that the saved model learned with. "
                "Set embedding to a folder that has them, or to their NAME@REVISION on the hub."
            )
        return model


class _SentenceModel:
    def __init__(self, weights: Path, tokenizer: Path, revision: str | None) -> None:
        import onnxruntime  # type: ignore[import-untyped]
        from tokenizers import Tokenizer, Truncation

        self.revision = revision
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
        name, weights = next(((n, p) for n in _WEIGHTS if (p := _fetch(source, n))), ("", None))
        tokenizer = weights and _fetch(source, _TOKENIZER)
        if not (weights and tokenizer):
            raise FileNotFoundError(f"it needs {_TOKENIZER}, and one of {', '.join(_WEIGHTS)}")
        # The hub's cache keeps each commit's files in a folder named after it.
        commit = None if _folder(source) else weights.parents[name.count("/")].name
        model = _SentenceModel(weights, tokenizer, commit)
        model.vector("a")
    except SettingsError:
        raise
    except ImportError as error:
        raise SettingsError(
            f"embedding needs {error.name}. In driftloop's clone, run: pip install '.[embedding]'"
        ) from None
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise SettingsError(
            f"The embedding model {source!r} cannot be loaded: {reason.rstrip('.')}. Give a "
            "folder, or the name of an ONNX sentence model on the Hugging Face hub, such as "
            "Xenova/all-MiniLM-L6-v2."
        ) from error
    return model


def _folder(source: str) -> Path | None:
    return folder if (folder := Path(source).expanduser()).is_dir() else None


def _fetch(source: str, name: str) -> Path | None:
    if folder := _folder(source):
        return folder / name if (folder / name).is_file() else None
    from huggingface_hub import errors, hf_hub_download, try_to_load_from_cache

    repository, _, revision = source.partition("@")
    try:
        return Path(hf_hub_download(repository, name, revision=revision or None))
    except (errors.RepositoryNotFoundError, errors.RevisionNotFoundError, errors.HFValidationError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno:
            raise
        # The client raises many things in an outage. Its cache knows which files a commit lacks.
        answered = not isinstance(error, errors.LocalEntryNotFoundError)
        lacking = answered and isinstance(error, errors.EntryNotFoundError)
        if lacking or try_to_load_from_cache(repository, name, revision=revision or None):
            return None
        raise SettingsError(
            f"The Hugging Face hub cannot be reached, and this machine has no copy of {source!r}. "
            "Try again once it is back, or set embedding to a folder with the model's files."
        ) from error
