"""The oracle of the replays: it answers label requests from the truth topic.

Run it with `python agents/oracle.py [PIPELINE ...]`, or `faust -A agents.oracle worker`.
Settings come from DRIFTLOOP_* variables and driftloop.toml. For labels of your own, call
`attach_oracle(app, function)` in its place.
"""

import argparse
import sys

import faust

from driftloop import DriftloopError, attach_truth_oracle, create_app, run_app


def build(pipelines: list[str], delay: float = 0.0, drop: float = 0.0) -> faust.App:
    app = create_app()
    for pipeline in pipelines or [None]:
        attach_truth_oracle(app, pipeline=pipeline, delay=delay, drop=drop)
    return app


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Answer label requests from a replay's truth.")
    parser.add_argument("pipelines", nargs="*")
    parser.add_argument("--delay", type=float, default=0.0, help="seconds before each answer")
    parser.add_argument("--drop", type=float, default=0.0, help="share left for the inbox")
    try:
        run_app(build(**vars(parser.parse_args())))
    except DriftloopError as error:
        sys.exit(f"Error: {error}")
else:
    app = build([])
