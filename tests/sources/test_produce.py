import pytest
from click.testing import CliRunner

from driftloop.cli import main
from tests.support.kafka import flags, read


@pytest.mark.kafka
def test_produce_reads_a_file_as_its_flags_say_and_gives_the_notes(kafka_settings, save):
    text = "город;sum;n;leak;y\nТула;1,234;x;u;u\nОмск;2,500;7;d;d\nTotal;3,734;7;;\n"
    reading = ["--encoding", "cp1251", "--decimal", ",", "--numeric", "n", "--ignore", "leak"]
    command = ["produce", str(save(text.encode("cp1251"))), *reading, *flags(kafka_settings)]
    result = CliRunner().invoke(main, command)
    assert "Line 4 is a total" in result.stderr
    sent = read(kafka_settings.bootstrap, f"{kafka_settings.pipeline}.instances", 2)
    assert [each["features"] for each in sent] == [
        {"город": "Тула", "sum": 1.234, "n": None},
        {"город": "Омск", "sum": 2.5, "n": 7},
    ]
