import pytest
from playwright.sync_api import expect

from tests.support.kafka import running

pytestmark = [pytest.mark.kafka, pytest.mark.browser]
PIPELINES = ("contest",)


def test_a_challenger_is_compared_and_promoted_from_the_page(
    broker, kafka, dashboard, pipelines, visit
):
    topics = pipelines["contest"]
    amounts = (37 * n % 1000 for n in range(600))
    kafka.send(topics.instances, [[{"features": {"x": x}, "label": x > 500} for x in amounts]])
    flags = ("--bootstrap", broker.bootstrap, "--pipeline", topics.pipeline)
    with running("worker", "--learner", "vfdt", "--challenger", "hat", *flags):
        page = visit(dashboard.url, topics)
        expect(page.locator(".comparison")).to_contain_text("points (")
        assert len(dashboard.metric("challenger_lead_ratio", model="hat")) == 3
        path = f"api/{topics.pipeline}/promote"
        assert dashboard.fetch(path, {"learner": "vfdt", "model": "typo"})[0] == 409
        assert dashboard.fetch(path, {"learner": "vfdt", "model": "hat"}, Origin=None)[0] == 403

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Promote hat").click()
        expect(page.locator("[data-field=champion]")).to_have_text("hat")
        expect(page.locator("#events")).to_contain_text("hat took over from vfdt")
        expect(page.get_by_role("button", name="Promote vfdt")).to_be_visible()
        kafka.send(topics.instances, [{"features": {"x": 1}}])
        assert kafka.read(topics.predictions, 601)[-1]["model"] == "hat"
