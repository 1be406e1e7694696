"""With the real model, which the first run downloads."""

import pickle
import shutil

import numpy as np
import pytest
from huggingface_hub import hf_hub_download

from driftloop import HoeffdingTree
from driftloop.encoding.features import FeatureEncoder
from driftloop.errors import SettingsError, StateError
from driftloop.kernels.kinds import VECTOR
from driftloop.learners.registry import build
from driftloop.learners.spec import LearnerSpec

MODEL = "Xenova/all-MiniLM-L6-v2"
TEXTS = ["I have lost my card", "My debit card went missing", "What is the exchange rate?"]


def embedding(source=MODEL):
    encoder = FeatureEncoder()
    encoder.declare(text=["a"], embedding=str(source))
    return encoder


def vector(encoder, text):
    row = encoder.encode({"a": text})
    return row[encoder.cardinalities.index(VECTOR) :]


@pytest.fixture
def folder(tmp_path):
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(hf_hub_download(MODEL, name), tmp_path)
    return tmp_path


def test_texts_of_one_meaning_are_near_each_other():
    lost, missing, rate = (vector(embedding(), text) for text in TEXTS)
    assert (len(lost), np.linalg.norm(lost)) == (384, pytest.approx(1))
    assert lost @ missing > 0.6 > 0.3 > lost @ rate


def test_text_that_was_not_declared_is_embedded_too():
    encoder = FeatureEncoder()
    encoder.declare(embedding=MODEL)
    list(encoder.encode_dicts([{"a": text} for text in TEXTS]))
    np.testing.assert_equal(vector(encoder, TEXTS[0]), vector(embedding(), TEXTS[0]))


def test_a_model_may_move_to_a_folder_but_not_change(folder):
    encoder, restored = embedding(), FeatureEncoder()
    expected = vector(encoder, TEXTS[0])
    restored.restore(encoder.export())
    restored.declare(embedding=str(folder))
    np.testing.assert_equal(vector(restored, TEXTS[0]), expected)

    other = shutil.copytree(folder, folder / "other")
    with (other / "tokenizer.json").open("a") as file:
        file.write(" ")
    with pytest.raises(StateError, match="files differ"):
        restored.declare(embedding=str(other))
    state = encoder.export()
    restored.restore(state | {"embedding": state["embedding"] | {"source": str(other)}})
    with pytest.raises(SettingsError, match="not those that the saved model learned with"):
        restored.encode({"a": "text"})


def test_a_folder_without_a_model_is_refused_with_what_it_needs(tmp_path):
    with pytest.raises(SettingsError, match=r"needs tokenizer\.json"):
        embedding(tmp_path)


def test_a_pickled_tree_goes_on_with_its_embedding():
    model = HoeffdingTree()
    model.features.declare(text=["a"], embedding=MODEL)
    for number in range(12):
        model.learn_one({"a": f"{TEXTS[number % 3]} {number}"}, number % 3 == 2)
    copy = pickle.loads(pickle.dumps(model))
    assert [copy.predict_one({"a": text}) for text in TEXTS] == [False, False, True]


def test_an_own_model_takes_no_embedding():
    with pytest.raises(SettingsError, match="given its text whole"):
        build(LearnerSpec("river.naive_bayes:GaussianNB")).features.declare(embedding=MODEL)
