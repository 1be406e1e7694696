"""The oracle of the replays: it answers label requests from the truth topic.

Run it with `python agents/oracle.py [PIPELINE ...]`. Settings come from DRIFTLOOP_* variables and
driftloop.toml. For labels of your own, call `attach_oracle(app, function)` in its place.
"""

import argparse

from driftloop import attach_truth_oracle, create_app, run_app

app = create_app()

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer label requests from a replay's truth.")
    parser.add_argument("pipelines", nargs="*", default=[None])
    parser.add_argument("--delay", type=float, default=0.0, help="seconds before each answer")
    parser.add_argument("--drop", type=float, default=0.0, help="share left for the inbox")
    arguments = parser.parse_args()
    for pipeline in arguments.pipelines:
        attach_truth_oracle(app, pipeline=pipeline, delay=arguments.delay, drop=arguments.drop)
    run_app(app)
