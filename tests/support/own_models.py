"""Factories as a user would write them."""

from river import compose, feature_extraction, linear_model, optim, preprocessing, tree


def logistic(l2=0.0):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(l2=l2)


def reviews():
    words = feature_extraction.BagOfWords(on="text", strip_accents=False)
    return words | linear_model.SoftmaxRegression(optim.SGD(0.5))


def seeded(seed):
    return tree.HoeffdingAdaptiveTreeClassifier(seed=seed)


def pretrained():
    model = reviews()
    for text, label in [("awful", "bad"), ("lovely", "good")] * 5:
        model.learn_one({"text": text}, label)
    return model


def with_lambda():
    return compose.FuncTransformer(lambda x: x) | linear_model.LogisticRegression()


def no_classifier():
    return preprocessing.StandardScaler()


def around_ours():
    """Its pickle names driftloop's own modules."""
    from driftloop import Committee

    return preprocessing.StandardScaler() | Committee(memory=64)
