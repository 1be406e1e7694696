import pytest

from driftloop.cli.options import each_pipeline
from driftloop.errors import SettingsError


def test_each_listed_pipeline_gets_its_own_settings_once():
    assert [each.pipeline for each in each_pipeline("a, b,a")] == ["a", "b"]


def test_a_named_topic_is_not_shared_between_pipelines():
    assert each_pipeline("a", instances_topic="payments")[0].topics.instances == "payments"
    with pytest.raises(SettingsError, match="one pipeline"):
        each_pipeline("a,b", instances_topic="payments")
