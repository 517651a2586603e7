"""The rewrites in their order, and an application after some of them."""

from collections.abc import Iterable
from typing import NamedTuple

from planner.rewrites.broadcast import BROADCAST
from planner.rewrites.chain import CHAIN
from planner.rewrites.forecast import Forecast
from planner.rewrites.pack import PACK
from planner.rewrites.replicate import REPLICATE
from planner.rewrites.ship import SHIP
from planner.rewrites.sites import RewriteSite
from topology.formats.profile import Profile
from topology.model.application import Application
from topology.model.checking import check

REWRITES = (REPLICATE, CHAIN, PACK, SHIP, BROADCAST)
"""`replicate` moves rules that the next three may take further. `broadcast` names the rules as these leave them."""


class Rewritten(NamedTuple):
    """An application after some rewrites, with its predicted profile."""

    application: Application
    profile: Profile
    """Predicted from the profile of the original."""
    applied: tuple[RewriteSite, ...] = ()

    def after(self, site: RewriteSite) -> "Rewritten":
        """The application after one more rewrite. Raises `Refused`."""
        forecast = Forecast(self.profile)
        program = site.rewrite.apply(self.application, site.place, forecast)
        return Rewritten(check(program), forecast.profile, (*self.applied, site))


def sites_of(application: Application) -> dict[RewriteSite, str]:
    """All candidate sites, each with a queue of its fragment."""
    return {RewriteSite(rewrite, place): queue for rewrite in REWRITES for place, queue in rewrite.places(application)}


def in_order(sites: Iterable[RewriteSite]) -> tuple[RewriteSite, ...]:
    return tuple(sorted(set(sites), key=lambda site: (REWRITES.index(site.rewrite), site.place)))
