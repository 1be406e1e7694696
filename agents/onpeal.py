"""OnPEAL: a stable and a dynamic tree that ask for a tenth of the labels.

Run it with `python agents/onpeal.py [PIPELINE ...]`, or `faust -A agents.onpeal worker`.
Settings come from DRIFTLOOP_* variables and driftloop.toml. In a Faust app of your own, all it
takes is the call to `attach_learner`.
"""

import sys

import faust

from driftloop import DriftloopError, attach_learner, create_app, run_app


def build(pipelines: list[str]) -> faust.App:
    app = create_app()
    for pipeline in pipelines or [None]:
        attach_learner(app, learner="onpeal", pipeline=pipeline)
    return app


if __name__ == "__main__":
    try:
        run_app(build(sys.argv[1:]))
    except DriftloopError as error:
        sys.exit(f"Error: {error}")
else:
    app = build([])
