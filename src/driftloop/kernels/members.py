"""What models that are built from other models share."""

from driftloop.kernels.model import Model


def require_same_schema(holder: Model, *members: Model) -> None:
    """A member that expected wider rows than its holder passes would read past their end."""
    schemas = {(model.n_features, model.n_classes) for model in (holder, *members)}
    holder.require(len(schemas) == 1, "its members know other features or classes")
