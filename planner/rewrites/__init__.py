"""The scalability rewrites of the paper's section 5: each turns a program into one that is easier to distribute."""

from planner.rewrites.advice import Advice, advise
from planner.rewrites.catalogue import Rewritten
from planner.rewrites.choice import rewrite
from planner.rewrites.sites import Refused, RewriteSite

__all__ = ["Advice", "Refused", "RewriteSite", "Rewritten", "advise", "rewrite"]
