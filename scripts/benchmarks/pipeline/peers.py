"""The contenders that the pipeline benchmark sets against driftloop, one to a process.

Each writes one prediction for each event. They keep their model and their unlabelled rows in
memory only, and validate nothing, so they do less than driftloop does.
"""

import sys
import tempfile
import time
from collections import defaultdict
from datetime import datetime
from functools import partial
from operator import attrgetter

import orjson

# As many as one request holds: librdkafka spins while a second waits for the first.
BATCH_RECORDS = 9_000
ENTITIES = ("card", "merchant")


class Model:
    """river's tree, with the least glue that joins labels to rows, whichever come first."""

    def __init__(self):
        from river.tree import HoeffdingTreeClassifier

        self.tree, self.rows, self.early, self.learned = HoeffdingTreeClassifier(), {}, {}, 0

    def classify(self, identifier, features, label):
        probabilities = self.tree.predict_proba_one(features)
        if label is None and (label := self.early.pop(identifier, None)) is None:
            self.rows[identifier] = features
        else:
            self.tree.learn_one(features, label)
            self.learned += 1
        return {
            "id": identifier,
            "prediction": max(probabilities, key=probabilities.get, default=None),
            "probabilities": {str(label): p for label, p in probabilities.items()},
            "model_version": self.learned,
        }

    def label(self, verdict):
        if (features := self.rows.pop(verdict["payment_id"], None)) is None:
            self.early[verdict["payment_id"]] = verdict["fraud"]
        else:
            self.tree.learn_one(features, verdict["fraud"])
            self.learned += 1


class ModelWithHistory(Model):
    """For each entity: its count, last time, mean and recent amounts, and its rate of fraud."""

    def __init__(self):
        from river import stats
        from river.feature_extraction import Agg, TargetAgg

        super().__init__()
        kinds = [("value", stats.Count), ("value", stats.Mean), ("value", stats.EWMean)]
        kinds.append(("moment", stats.Max))
        self.of_rows = [Agg(on, by, how()) for by in ENTITIES for on, how in kinds]
        self.of_labels = [TargetAgg(by, stats.Mean()) for by in ENTITIES]

    def classify(self, identifier, features, label):
        past = {}
        for each in self.of_rows + self.of_labels:
            past |= each.transform_one(features)
        for each in self.of_rows:
            each.learn_one(features)
        features |= {name: float(max(value or 0, 0)) for name, value in past.items()}
        return super().classify(identifier, features, label)

    def label(self, verdict):
        if features := self.rows.get(verdict["payment_id"]):
            for each in self.of_labels:
                each.learn_one(features, verdict["fraud"] == "yes")
        super().label(verdict)


def from_flat(event):
    return event["id"], event["features"], event["label"]


_codes = defaultdict(lambda: float(len(_codes)))


def from_payment(event):
    """All as floats, since river then runs its tree in Rust, and otherwise in Python."""
    amount, card, merchant, device = (
        event["amount"],
        event["card"],
        event["merchant"],
        event["device"],
    )
    moment, outcome = event["created_at"], event["outcome"]
    moment = datetime.fromisoformat(moment) if type(moment) is str else moment
    features = {
        "hour": float(moment.hour),
        "weekday": float(moment.weekday()),
        "value": amount["value"],
        "currency": _codes[amount["currency"]],
        "country": _codes[card["country"]],
        "age_days": float(card["age_days"]),
        "present": float(card["present"]),
        "category": _codes[merchant["category"]],
        "risk": merchant["risk"] or 0.0,
        "os": _codes[device["os"]],
        "score": device["score"] or 0.0,
    }
    if "id" in card:
        features |= {name: _codes[event[name]["id"]] for name in ENTITIES}
        features["moment"] = moment.timestamp()
    return event["payment_id"], features, outcome and outcome["fraud"]


def quix_reading(form, nested, registry, descriptor):
    """What makes one of Quix's own deserializers, and what takes its rows apart."""
    if form == "json":
        return lambda: "json", from_payment if nested else from_flat
    from quixstreams.models import SchemaRegistryClientConfig

    config = {"schema_registry_client_config": SchemaRegistryClientConfig(url=registry)}
    if form == "avro":
        from quixstreams.models.serializers.avro import AvroDeserializer

        return partial(AvroDeserializer, **config), from_payment
    from google.protobuf import descriptor_pool, message_factory
    from quixstreams.models.serializers.protobuf import ProtobufDeserializer

    file = descriptor_pool.Default().AddSerializedFile(bytes.fromhex(descriptor))
    (message,) = file.message_types_by_name.values()
    names = [field.name for field in message.fields if field.name not in ("id", "label")]
    values = attrgetter(*names)

    def from_message(row):
        return row.id, dict(zip(names, values(row), strict=True)), row.label

    # Several times faster than its default, which makes a dict and leaves zeros out.
    kind = message_factory.GetMessageClass(message)
    return partial(ProtobufDeserializer, kind, to_dict=False, **config), from_message


def quix(exactly_once, bootstrap, group, source, labels, sink, interval, entities, **reading):
    """At its defaults it delivers at least once, and commits every five seconds."""
    from quixstreams import Application

    like_ours = {
        "processing_guarantee": "exactly-once",
        "commit_interval": interval,
        # It looks at the clock only between polls.
        "consumer_poll_timeout": interval,
        "consumer_extra_config": {"fetch.queue.backoff.ms": 10, "socket.nagle.disable": True},
        "producer_extra_config": {"linger.ms": 100, "retry.backoff.ms": 2},
    }
    options = {"consumer_group": group, "auto_offset_reset": "earliest", "loglevel": "WARNING"}
    app = Application(bootstrap, **options, **(like_ours if exactly_once else {}))
    model = ModelWithHistory() if entities else Model()
    deserializer, parts_of = quix_reading(**reading)
    rows = app.dataframe(app.topic(source, value_deserializer=deserializer()))
    rows.apply(lambda row: model.classify(*parts_of(row))).to_topic(app.topic(sink))
    if labels:
        app.dataframe(app.topic(labels, value_deserializer=deserializer())).update(model.label)
    app.run()


def faust_per_event(bootstrap, group, source, sink, interval, **_):
    """At least once, which is Faust's default and its faster mode."""
    import faust

    with tempfile.TemporaryDirectory() as folder:
        app = faust.App(
            group,
            broker=f"kafka://{bootstrap}",
            broker_commit_interval=interval,
            broker_max_poll_records=2000,
            stream_buffer_maxsize=100_000,
            producer_linger=0.02,
            producer_max_batch_size=1 << 18,
            value_serializer="raw",
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            datadir=folder,
        )
        predictions, model = app.topic(sink), Model()

        @app.agent(app.topic(source), name="classifier")
        async def classifier(stream):
            async for key, value in stream.items():
                prediction = model.classify(*from_flat(orjson.loads(value)))
                await predictions.send(key=key, value=orjson.dumps(prediction))

        app.finalize()
        faust.Worker(app, loglevel="ERROR", quiet=True).execute_from_commandline()


def constant_predictor(bootstrap, group, source, sink):
    """No model: parse, write a constant, commit."""
    from confluent_kafka import Consumer, Producer, TopicPartition

    writing = {"transactional.id": group, "linger.ms": 100, "retry.backoff.ms": 2}
    producer = Producer({"bootstrap.servers": bootstrap, "socket.nagle.disable": True} | writing)
    producer.init_transactions()
    metadata = Consumer({"group.id": group, "log_level": 2}).consumer_group_metadata()

    def commit(keys_and_values, next_offset):
        producer.begin_transaction()
        for key, value in keys_and_values:
            prediction = {"id": orjson.loads(value)["id"], "prediction": 0}
            producer.produce(sink, orjson.dumps(prediction), key)
        producer.send_offsets_to_transaction([TopicPartition(source, 0, next_offset)], metadata)
        producer.commit_transaction()

    return commit


def floor(bootstrap, group, source, sink, interval, **_):
    from confluent_kafka import Consumer, TopicPartition

    reading = {"group.id": group, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    consumer = Consumer({"bootstrap.servers": bootstrap, "socket.nagle.disable": True} | reading)
    consumer.assign([TopicPartition(source, 0, 0)])
    commit, due = constant_predictor(bootstrap, group, source, sink), 0.0
    while True:
        if (first := consumer.poll(1.0)) is not None:
            messages = [first, *consumer.consume(BATCH_RECORDS, max(due - time.monotonic(), 0))]
            due = time.monotonic() + interval
            commit(((each.key(), each.value()) for each in messages), messages[-1].offset() + 1)


PEERS = {
    "quix-defaults": partial(quix, False),
    "quix": partial(quix, True),
    "faust": faust_per_event,
    "floor": floor,
}

if __name__ == "__main__":
    PEERS[sys.argv[1]](**orjson.loads(sys.argv[2]))
