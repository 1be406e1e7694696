"""`driftloop serve` as a process, beside a worker, on a broker of its own that can be killed."""

import os
import subprocess

import orjson
import psutil
import pytest

from driftloop.tools.serve.routes import MAX_BODY_BYTES
from tests.support.dashboard import Dashboard, create_topics
from tests.support.kafka import local_broker, read, running, send, wait_until

pytestmark = pytest.mark.kafka
TOKEN = "a-token-of-the-users-own"
EVENT = {"id": "asked", "features": {"amount": 990}}


def labelled(count):
    amounts = (37 * n % 1000 for n in range(count))
    return [{"features": {"amount": x}, "label": "high" if x > 500 else "low"} for x in amounts]


def test_it_follows_the_worker_keeps_strangers_out_and_outlasts_kafka(pipeline):
    environment = os.environ | {"DRIFTLOOP_SERVE__TOKEN": TOKEN}
    with local_broker() as broker:
        kafka = ("--bootstrap", broker.bootstrap, "--pipeline", pipeline)
        topics = create_topics(broker.bootstrap, pipeline)
        send(broker.bootstrap, topics.instances, [labelled(100)])
        with running("worker", "--learner", "vfdt", *kafka):
            read(broker.bootstrap, topics.predictions, 100)
            arguments = ("serve", "--port", 0, "--refresh", 0.1, *kafka)
            with running(*arguments, stdout=subprocess.PIPE, env=environment) as process:
                server = Dashboard(process)
                server.url = server.url.removesuffix("predict")

                def post(body=EVENT, **changes):
                    headers = {"Origin": None, "Authorization": f"Bearer {TOKEN}"} | changes
                    code, text = server.fetch("predict", body, **headers)
                    return code, orjson.loads(text)

                assert post()[1]["model_version"] == 100
                send(broker.bootstrap, topics.instances, [labelled(300), EVENT])
                published = read(broker.bootstrap, topics.predictions, 401)[-1]
                wait_until(lambda: post()[1]["model_version"] == 400, "the copy to follow")
                same = ("id", "learner", "prediction", "probabilities", "model_version")
                assert [post()[1][name] for name in same] == [published[name] for name in same]

                bad = {"features": {"amount": "inf"}}
                assert ["error" in each for each in post([EVENT, bad])[1]] == [False, True]
                assert post(bad)[0] == post(b"{")[0] == post(b"")[0] == 400
                assert post(b" " * (MAX_BODY_BYTES + 1))[0] == 413
                assert post(Authorization=None)[0] == post(Authorization="Bearer no")[0] == 401
                assert post(Origin="https://example.org")[0] == post(Host="example.org")[0] == 403

                broker.kill()
                wait_until(lambda: post()[1]["model_age"] > 3, "the copy to age")
                assert post()[1]["prediction"] == "high" and server.fetch("ready")[0] == 200
                children = psutil.Process(process.pid).children()
                (follower,) = (each for each in children if "spawn_main" in str(each.cmdline()))
                process.terminate()
                assert process.wait(60) == 0 and not follower.is_running()
