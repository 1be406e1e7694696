"""A producer of your own: it needs confluent-kafka and orjson, and nothing from driftloop.

    python producers/custom.py --rows 1000

It sends made-up payments. Put your events in `payment`, and watch `driftloop tail predictions`.
"""

import argparse
import os
import random
import sys
import uuid

import orjson
from confluent_kafka import Producer


def payment() -> dict[str, object]:
    amount = round(random.lognormvariate(3.5, 1.0), 2)
    country = random.choice(["NZ", "AU", "FJ"])
    return {
        "id": uuid.uuid4().hex,
        "features": {"amount": amount, "country": country},
        # Leave this out when the label is not known yet; the learner asks for those it wants.
        "label": "review" if amount > (30 if country == "FJ" else 90) else "accept",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description="Send made-up payments to a driftloop pipeline.")
    parser.add_argument("--bootstrap", default=os.getenv("DRIFTLOOP_BOOTSTRAP", "127.0.0.1:9092"))
    parser.add_argument("--pipeline", default=os.getenv("DRIFTLOOP_PIPELINE", "driftloop"))
    parser.add_argument("--rows", type=int, default=1000)
    arguments = parser.parse_args()

    topic = f"{arguments.pipeline}.instances"
    failures = []
    producer = Producer(
        {
            "bootstrap.servers": arguments.bootstrap,
            "enable.idempotence": True,
            "delivery.timeout.ms": 15_000,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _message: failures.append(error),
        }
    )
    for number in range(1, arguments.rows + 1):
        event = payment()
        producer.produce(topic, orjson.dumps(event), key=str(event["id"]))
        if number % 10_000 == 0 or number == arguments.rows:
            producer.flush()
        if failures:
            sys.exit(f"Cannot send to {topic}: {failures[0].str()}. Is a worker running?")
    print(f"Sent {arguments.rows:,} rows to {topic}.")


if __name__ == "__main__":
    main()
