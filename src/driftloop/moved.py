"""Where the classes that older releases' pickles name are now.

A pickle of a public class, or of a user's own model around one, names internal modules too.
`pickle.loads` imports those by name, so a finder answers for the ones that have moved.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_MODULES = {
    **{
        f"kernels.{name}": f"kernels.{folder}.{name}"
        for folder, names in {
            "trees": "adaptive leaves nodes pool profiles resetting splits",
            "committee": "doubt linear memory neighbours",
            "labelling": "engine ledger strategies tally window",
            "onpeal": "pefal",
            "vacs": "volatility",
        }.items()
        for name in names.split()
    },
    "kernels.tree": "kernels.trees.hoeffding",
    "kernels.profile_layout": "kernels.trees.columns",
    "learners.adapter": "learners.own_model.model",
    "learners.adapter_factory": "learners.own_model.factory",
    "learners.adapter_features": "learners.own_model.features",
    "learners.encoding": "encoding.features",
    "learners.encoding_classes": "encoding.classes",
}
_CLASSES = {"kernels.ledger": {"Outbox": "RequestQueue"}}


class _Finder:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, rest = name.partition(".")
        moved = package == __package__ and rest in _MODULES
        return ModuleSpec(name, self) if moved else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        old = module.__name__.partition(".")[2]
        names = vars(import_module(f"{__package__}.{_MODULES[old]}"))
        vars(module).update({name: each for name, each in names.items() if name[0] != "_"})
        vars(module).update({was: names[now] for was, now in _CLASSES.get(old, {}).items()})


def keep_old_pickles_loadable() -> None:
    sys.meta_path.append(_Finder())
