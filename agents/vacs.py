"""VACS: switches between two trees as the stream's rate of drift changes.

Run it with `python agents/vacs.py [PIPELINE ...]`, or `faust -A agents.vacs worker`.
Settings come from DRIFTLOOP_* variables and driftloop.toml. In a Faust app of your own, all it
takes is the call to `attach_learner`.
"""

import sys

import faust

from driftloop import DriftloopError, attach_learner, create_app, run_app


def build(pipelines: list[str]) -> faust.App:
    app = create_app()
    for pipeline in pipelines or [None]:
        attach_learner(app, learner="vacs", pipeline=pipeline)
    return app


if __name__ == "__main__":
    try:
        run_app(build(sys.argv[1:]))
    except DriftloopError as error:
        sys.exit(f"Error: {error}")
else:
    app = build([])
