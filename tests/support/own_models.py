"""Factories as a user would write them."""

from river import compose, feature_extraction, linear_model, naive_bayes, preprocessing, tree


def logistic(l2=0.0):
    return preprocessing.StandardScaler() | linear_model.LogisticRegression(l2=l2)


def reviews():
    return feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()


def seeded(seed):
    return tree.HoeffdingAdaptiveTreeClassifier(seed=seed)


def pretrained():
    model = reviews()
    model.learn_one({"text": "awful"}, "bad")
    model.learn_one({"text": "lovely"}, "good")
    return model


def with_lambda():
    return compose.FuncTransformer(lambda x: x) | naive_bayes.GaussianNB()


def no_classifier():
    return preprocessing.StandardScaler()
