"""The columns, categories and classes that the encoders know, as tables for the kernels."""

import numpy as np

from driftloop.encoding.classes import ClassEncoder
from driftloop.encoding.schema import Schema
from driftloop.encoding.types.base import Feature
from driftloop.encoding.types.categories import Category
from driftloop.encoding.types.tags import Tags
from driftloop.encoding.values import BLANK_WORDS
from driftloop.kernels.json import values
from driftloop.kernels.json.lexicon import BLANKS, CLASSES, Entry, Lexicon

_BLANKS = sorted({"NaN", *BLANK_WORDS, *map(str.upper, BLANK_WORDS)})
_KINDS = {
    "numeric": values.NUMBER,
    "nominal": values.CATEGORY,
    "id": values.IDENTIFIER,
    "time": values.TIME,
    "tags": values.TAGS,
    "text": values.PROSE,
    "vector": values.NUMBERS,
}


def value_reader(schema: Schema, classes: ClassEncoder) -> values.ValueReader:
    entries = [(CLASSES, text, code) for text, code in classes.spellings().items()]
    entries += [(BLANKS, word, 0) for word in _BLANKS]
    kinds, crowded, following = np.full((3, len(schema.names)), -1, np.int64)
    for feature in schema.features.values():
        columns = feature.columns[-1:] if feature.kind == "numeric" else feature.columns
        kinds[columns[0]], crowded[columns[0]] = _KINDS[feature.kind], feature.crowded
        following[columns[:-1]] = columns[1:]
        entries += _vocabulary(feature)
    return values.ValueReader(Lexicon(entries), kinds, crowded, following)


def _vocabulary(feature: Feature) -> list[Entry]:
    """Each category's code, or each tag's column."""
    if not isinstance(feature, Category | Tags):
        return []
    codes = feature.columns if isinstance(feature, Tags) else range(len(feature.texts))
    return [(feature.columns[0], *each) for each in zip(feature.texts, codes, strict=True)]
