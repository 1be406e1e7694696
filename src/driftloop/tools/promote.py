"""Making one of a learner's challengers its champion."""

from contextlib import closing

from driftloop.errors import SettingsError
from driftloop.labelling.pairs import pooled
from driftloop.learners.spec import unknown
from driftloop.loop.challengers.orders import order_to_promote
from driftloop.settings import Settings
from driftloop.streaming.kafka.catalog import Catalog
from driftloop.streaming.kafka.topics import Topics
from driftloop.streaming.kafka.transaction import Outgoing, Transactions
from driftloop.tools.learners import shards_of
from driftloop.tools.status import latest_statuses


def promote(settings: Settings, model: str) -> str:
    """Tell every shard, in one transaction. Returns the champion that was last reported."""
    name, catalog = settings.learner_name, Catalog(settings)
    shards = range(shards_of(settings, catalog)[0])
    found = latest_statuses(settings, {(name, shard) for shard in shards})
    statuses = [found[name, shard] for shard in shards if (name, shard) in found]
    if not (challengers := [each["name"] for each in pooled(statuses)]):
        raise SettingsError(
            f"{name} has reported no challenger. Start its workers with --challenger KIND."
        )
    champion = str(statuses[0].get("champion"))
    if model not in (champion, *challengers):
        raise SettingsError(unknown("model", model, (champion, *challengers)))
    topic, order = Topics.of(settings).routed(name), [(None, order_to_promote(model))]
    with closing(Transactions(settings, f"{settings.learner_group}.promote")) as transactions:
        transactions.commit([Outgoing(topic, shard, order) for shard in shards])
    return champion
