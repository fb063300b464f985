"""Protocall, with the settings in the environment."""

from timing import measure, read_job, report

from protocall import Classifier

job, classifier = read_job(), Classifier()
classifier.learn(job["history"])


def predict(orders: list[dict]) -> list[str]:
    return [each.candidates[0].protocol for each in classifier.suggest(orders)]


report({"": lambda: measure(job, predict, lambda order: classifier.learn([order]))})
