"""The contenders that the pipeline benchmark sets against driftloop, one to a process.

Each reads labelled instances and writes one prediction for each. They keep their model in memory
only, and validate nothing, so they do less than driftloop does.
"""

import asyncio
import sys
import tempfile
import time
from operator import attrgetter

import orjson

# As many as one request holds: librdkafka spins while a second waits for the first.
BATCH_RECORDS = 9_000


def river_classifier():
    """With only numeric features, river runs this tree in Rust."""
    from river.tree import HoeffdingTreeClassifier

    tree = HoeffdingTreeClassifier()

    def classify(event):
        features = event["features"]
        probabilities = tree.predict_proba_one(features)
        tree.learn_one(features, event["label"])
        return {
            "id": event["id"],
            "prediction": max(probabilities, key=probabilities.get, default=None),
            "probabilities": {str(label): p for label, p in probabilities.items()},
        }

    return classify


def quix_reading(form, registry, descriptor):
    """Quix's own deserializer, and a function from what it gives to an event."""
    from quixstreams.models import SchemaRegistryClientConfig

    config = {"schema_registry_client_config": SchemaRegistryClientConfig(url=registry)}
    if form == "avro":
        from quixstreams.models.serializers.avro import AvroDeserializer

        def from_row(row):
            return {"id": row.pop("id"), "label": row.pop("label"), "features": row}

        return AvroDeserializer(**config), from_row
    from google.protobuf import descriptor_pool, message_factory
    from quixstreams.models.serializers.protobuf import ProtobufDeserializer

    file = descriptor_pool.Default().AddSerializedFile(bytes.fromhex(descriptor))
    (message,) = file.message_types_by_name.values()
    names = [field.name for field in message.fields if field.name not in ("id", "label")]
    values = attrgetter(*names)

    def from_message(row):
        return {
            "id": row.id,
            "label": row.label,
            "features": dict(zip(names, values(row), strict=True)),
        }

    # Several times faster than its default, which makes a dict and leaves zeros out.
    kind = message_factory.GetMessageClass(message)
    return ProtobufDeserializer(kind, to_dict=False, **config), from_message


def quix(bootstrap, group, source, sink, interval, *reading):
    from quixstreams import Application

    app = Application(
        bootstrap,
        consumer_group=group,
        auto_offset_reset="earliest",
        processing_guarantee="exactly-once",
        commit_interval=interval,
        # It looks at the clock only between polls.
        consumer_poll_timeout=interval,
        consumer_extra_config={"fetch.queue.backoff.ms": 10, "socket.nagle.disable": True},
        producer_extra_config={"linger.ms": 100, "retry.backoff.ms": 2},
        loglevel="WARNING",
    )
    step = classify = river_classifier()
    deserializer = "json"
    if reading:
        deserializer, as_event = quix_reading(*reading)

        def step(row):
            return classify(as_event(row))

    rows = app.dataframe(app.topic(source, value_deserializer=deserializer))
    rows.apply(step).to_topic(app.topic(sink))
    app.run()


def faust_per_event(bootstrap, group, source, sink, interval):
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
        predictions, classify = app.topic(sink), river_classifier()

        @app.agent(app.topic(source), name="classifier")
        async def classifier(stream):
            async for key, value in stream.items():
                await predictions.send(key=key, value=orjson.dumps(classify(orjson.loads(value))))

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


def floor(bootstrap, group, source, sink, interval):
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


def floor_on_aiokafka(bootstrap, group, source, sink, interval):
    """The most that a Faust app could do through its own consumer. For backlogs only."""
    from aiokafka import AIOKafkaConsumer, TopicPartition

    async def serve():
        commit = constant_predictor(bootstrap, group, source, sink)
        options = {"isolation_level": "read_committed", "max_partition_fetch_bytes": 4 << 20}
        async with AIOKafkaConsumer(bootstrap_servers=bootstrap, **options) as consumer:
            consumer.assign([partition := TopicPartition(source, 0)])
            consumer.seek(partition, 0)
            while True:
                if records := (await consumer.getmany(timeout_ms=1000)).get(partition):
                    commit(((each.key, each.value) for each in records), records[-1].offset + 1)

    asyncio.run(serve())


PEERS = {"quix": quix, "faust": faust_per_event, "floor": floor, "aiokafka": floor_on_aiokafka}

if __name__ == "__main__":
    peer, *arguments = sys.argv[1:]
    PEERS[peer](*arguments[:4], float(arguments[4]), *arguments[5:])
