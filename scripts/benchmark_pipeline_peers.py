"""The contenders that benchmark_pipeline.py sets against driftloop, one to a process.

Each reads labelled instances and writes one prediction for each. They keep their model in memory
only, and validate nothing, so they do less than driftloop does.
"""

import sys
import tempfile
import time

import orjson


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


def quix(bootstrap, group, source, sink, interval):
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
    app.dataframe(app.topic(source)).apply(river_classifier()).to_topic(app.topic(sink))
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


def floor(bootstrap, group, source, sink, interval):
    """No model: parse, write a constant, commit."""
    from confluent_kafka import Consumer, Producer, TopicPartition

    common = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True}
    reading = {"group.id": group, "enable.auto.commit": False, "fetch.queue.backoff.ms": 10}
    writing = {"transactional.id": group, "linger.ms": 100, "retry.backoff.ms": 2}
    consumer, producer = Consumer(common | reading), Producer(common | writing)
    consumer.assign([TopicPartition(source, 0, 0)])
    producer.init_transactions()
    due = 0.0
    while True:
        if (first := consumer.poll(1.0)) is None:
            continue
        messages = [first, *consumer.consume(20_000, max(due - time.monotonic(), 0))]
        due = time.monotonic() + interval
        producer.begin_transaction()
        for message in messages:
            prediction = {"id": orjson.loads(message.value())["id"], "prediction": 0}
            producer.produce(sink, orjson.dumps(prediction), message.key())
        position = TopicPartition(source, 0, messages[-1].offset() + 1)
        producer.send_offsets_to_transaction([position], consumer.consumer_group_metadata())
        producer.commit_transaction()


if __name__ == "__main__":
    peer, *names, seconds = sys.argv[1:]
    {"quix": quix, "faust": faust_per_event, "floor": floor}[peer](*names, float(seconds))
