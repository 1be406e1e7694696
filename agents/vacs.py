"""VACS: switches between two trees as the stream's rate of drift changes.

Run it with `python agents/vacs.py [PIPELINE ...]`. Settings come from DRIFTLOOP_* variables
and driftloop.toml. In a Faust app of your own, all it takes is the call to `attach_learner`.
"""

import sys

from driftloop import attach_learner, create_app, run_app

app = create_app()

if __name__ == "__main__":
    for pipeline in sys.argv[1:] or [None]:
        attach_learner(app, learner="vacs", pipeline=pipeline)
    run_app(app)
