import re
from collections import Counter
from pathlib import Path

import driftloop


def test_each_class_has_a_name_of_its_own():
    sources = (path.read_text() for path in Path(driftloop.__file__).parent.rglob("*.py"))
    names = Counter(name for text in sources for name in re.findall(r"^class (\w+)", text, re.M))
    assert [name for name, count in names.items() if count > 1] == []
