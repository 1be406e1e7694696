"""OnPEAL: a stable and a dynamic tree that ask for a tenth of the labels.

Run it with `python agents/onpeal.py [PIPELINE ...]`. Settings come from DRIFTLOOP_* variables
and driftloop.toml. In a Faust app of your own, all it takes is the call to `attach_learner`.
"""

import sys

from driftloop import attach_learner, create_app, run_app

app = create_app()

if __name__ == "__main__":
    for pipeline in sys.argv[1:] or [None]:
        attach_learner(app, learner="onpeal", pipeline=pipeline)
    run_app(app)
