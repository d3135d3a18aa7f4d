"""The default method: gather evidence, propose candidate sets, and weigh them."""

from calibrant.labels.rerank.estimators import BRRerank, SetReranker

__all__ = ["BRRerank", "SetReranker"]
