"""Finds the set of rewrites that predicts best.

A fragment can be partitioned only when its last obstacle is gone, so most rewrites gain nothing alone, and adding the
best one again and again gets nowhere. The search starts from all of them instead, and takes away.
"""

from collections.abc import Iterable

from planner.allocation.layout import lay_out
from planner.rewrites.catalogue import Rewritten, in_order, sites_of
from planner.rewrites.sites import Refused, RewriteSite

LEAST_GAIN = 0.02
"""The share that a rewrite must add to the speed-up to be worth the guarantee that it relaxes."""
MAX_SITES = 32
"""The number of sites tried, in the heaviest fragments that cannot be partitioned. Time grows with its square."""

_Sites = tuple[RewriteSite, ...]


class RewriteSearch:
    """Searches the sets of rewrite sites for the best predicted speed-up, and caches each rewritten application."""

    def __init__(self, original: Rewritten, hosts: int) -> None:
        self._hosts = hosts
        self._layout = lay_out(original.application, original.profile, hosts, quick=True)
        self._forms: dict[_Sites, Rewritten] = {(): original}
        self._busiest: dict[_Sites, float] = {(): self._layout.busiest}
        self.refusals: dict[RewriteSite, str] = {}
        self.candidates: list[RewriteSite] = []
        for site in self._promising(original):
            try:
                self._forms[site,] = original.after(site)
            except Refused as refusal:
                self.refusals[site] = str(refusal)
                continue
            self.candidates.append(site)
            if len(self.candidates) == MAX_SITES:
                break

    def best(self) -> Rewritten:
        chosen = self.form(self.candidates).applied
        while (improved := self._improved(chosen)) != chosen:
            chosen = improved
        return self.form(max((), chosen, key=self._merit))

    def speedup(self, sites: Iterable[RewriteSite]) -> float:
        """The speed-up with these sites, over the original on one worker."""
        application, profile, applied = self.form(sites)
        if applied not in self._busiest:
            self._busiest[applied] = lay_out(application, profile, self._hosts, quick=True).busiest
        return self._layout.single / self._busiest[applied] if self._busiest[applied] else 1.0

    def form(self, sites: Iterable[RewriteSite]) -> Rewritten:
        """The application after these sites, without those that an earlier one has made impossible."""
        form = self._forms[()]
        for site in in_order(sites):
            step = (*form.applied, site)
            if step not in self._forms:
                try:
                    self._forms[step] = form.after(site)
                except Refused:
                    self._forms[step] = form
            form = self._forms[step]
        return form

    def _promising(self, original: Rewritten) -> list[RewriteSite]:
        stuck = (fragment for fragment in self._layout.fragments if not fragment.is_local)
        work = {queue: self._layout.work[fragment.name] for fragment in stuck for queue in fragment.queues}
        sites = {site: work[queue] for site, queue in sites_of(original.application).items() if queue in work}
        return sorted(sites, key=lambda site: -sites[site])

    def _merit(self, sites: _Sites) -> float:
        return self.speedup(sites) / (1 + LEAST_GAIN) ** len(sites)

    def _toggled(self, chosen: _Sites, site: RewriteSite) -> _Sites:
        return self.form(set(chosen) ^ {site}).applied

    def _improved(self, chosen: _Sites) -> _Sites:
        """Takes each site out or in, those first that promise most, wherever that is still a gain by then."""
        merits = {site: self._merit(self._toggled(chosen, site)) for site in self.candidates}
        promising = [site for site, merit in merits.items() if merit > self._merit(chosen)]
        for site in sorted(promising, key=lambda site: -merits[site]):
            chosen = max(chosen, self._toggled(chosen, site), key=self._merit)
        return chosen
