import pytest

from tests.support.fuzzing import fuzz_record, fuzz_snapshot


@pytest.mark.parametrize(("fuzzer", "cases"), [(fuzz_record, 400), (fuzz_snapshot, 210)])
def test_mutated_input_is_served_or_refused_cleanly(fuzzer, cases):
    accepted = sum(map(fuzzer, range(cases)))
    assert 0.1 * cases < accepted < 0.9 * cases
