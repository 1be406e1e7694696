import pytest

from tests.support.fuzzing import fuzz_record, fuzz_snapshot
from tests.support.fuzzing_formats import fuzz_formats


@pytest.mark.parametrize(
    ("fuzzer", "cases"), [(fuzz_record, 400), (fuzz_formats, 480), (fuzz_snapshot, 210)]
)
def test_mutated_input_is_served_or_refused_cleanly(fuzzer, cases):
    accepted = sum(map(fuzzer, range(cases)))
    assert 0.1 * cases < accepted < 0.9 * cases
