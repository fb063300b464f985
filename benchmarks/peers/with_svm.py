"""TF-IDF and a linear SVM: about the least work that a text classifier can do."""

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.svm import LinearSVC
from timing import measure, read_job, report, text

job = read_job()
terms = make_union(
    TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
    TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
)
model = make_pipeline(terms, LinearSVC())
model.fit(list(map(text, job["history"])), [each["label"] for each in job["history"]])
report({"": lambda: measure(job, lambda orders: model.predict(list(map(text, orders))).tolist())})
