"""Carries out what `--rewrite` asks for."""

from collections.abc import Sequence

from dqlang.errors import Error, suggestion
from planner.rewrites.catalogue import REWRITES, Rewritten, in_order, sites_of
from planner.rewrites.search import RewriteSearch
from planner.rewrites.sites import Refused, Rewrite, RewriteSite
from topology.formats.profile import Profile
from topology.model.application import Application

ALL = "all"


def rewrite(application: Application, profile: Profile, hosts: int, choices: Sequence[str]) -> Rewritten:
    """A choice is `NAME:PLACE`, a rewrite's name for every place where it is allowed, or `all` alone."""
    form = Rewritten(application, profile)
    if ALL in choices:
        if set(choices) != {ALL}:
            raise Error(f"`{ALL}` chooses the rewrites itself, so it stands alone")
        return RewriteSearch(form, hosts).best()
    parsed = [_parsed(choice) for choice in choices]
    named = {site for site in parsed if site.place}
    everywhere = [site.rewrite for site in parsed if not site.place]
    found = (site for site in sites_of(application) if site.rewrite in everywhere) if everywhere else ()
    refusals: dict[RewriteSite, str] = {}
    for site in in_order([*named, *found]):
        try:
            form = form.after(site)
        except Refused as refusal:
            refusals[site] = f"{site.name} does not apply: {refusal}"
            if site in named:
                raise Refused(refusals[site]) from None
    for asked in everywhere:
        if all(site.rewrite is not asked for site in form.applied):
            raise _nowhere(asked, [reason for site, reason in refusals.items() if site.rewrite is asked])
    return form


def _parsed(choice: str) -> RewriteSite:
    name, _, place = choice.strip().partition(":")
    by_name = {rewrite.name: rewrite for rewrite in REWRITES}
    if name not in by_name:
        known = [*by_name, ALL]
        raise Error(f'there is no rewrite "{name}", only {", ".join(known)}{suggestion(name, known)}')
    return RewriteSite(by_name[name], place)


def _nowhere(rewrite: Rewrite, reasons: Sequence[str]) -> Refused:
    return Refused("\n".join(reasons) or f"{rewrite.name} does not apply: it needs {rewrite.needs}, and there is none")
