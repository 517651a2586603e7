"""Ranks the rewrites for `planner explain`."""

from typing import NamedTuple

from planner.rewrites.catalogue import Rewritten
from planner.rewrites.choice import ALL
from planner.rewrites.search import RewriteSearch
from planner.rewrites.sites import Rewrite, RewriteSite
from topology.formats.profile import Profile
from topology.model.application import Application


class Advice(NamedTuple):
    """The predicted gain of one rewrite site, or the reason why it is refused."""

    name: str
    """The site, as `--rewrite` takes it."""
    speedup: float | None = None
    """The speed-up with this rewrite alone; `None` if it is refused."""
    gain: float = 0
    """Its addition to the speed-up of the others that `all` chooses if it is among them, or else of no rewrite."""
    is_chosen: bool = False
    rewrite: Rewrite | None = None
    """`None` for `all`."""
    refusal: str = ""


def advise(application: Application, profile: Profile, hosts: int) -> list[Advice]:
    """`all` if it chooses anything, then its choices and the others by their gain, then those that are refused."""
    search = RewriteSearch(Rewritten(application, profile), hosts)
    best = search.best().applied

    def advice(site: RewriteSite) -> Advice:
        others = set(best) - {site} if site in best else set()
        gain = search.speedup({*others, site}) - search.speedup(others)
        return Advice(site.name, search.speedup([site]), gain, site in best, site.rewrite)

    ranked = sorted(map(advice, search.candidates), key=lambda found: (not found.is_chosen, -found.gain))
    refused = [Advice(site.name, rewrite=site.rewrite, refusal=reason) for site, reason in search.refusals.items()]
    if not best:
        return ranked + refused
    speedup = search.speedup(best)
    return [Advice(ALL, speedup, speedup - search.speedup(()), True), *ranked, *refused]
