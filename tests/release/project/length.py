"""A custom probe. This text is part of the stored keys, so it must never change."""


def score(subject):
    vectors = subject.vectors([example.text for example in subject.splits["test"]])
    return {"length": (vectors[:, :4] ** 2).sum(axis=1) ** 0.5}
