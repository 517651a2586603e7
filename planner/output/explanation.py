"""The report of `planner explain`: the bottleneck, its causes, and the rewrites that would help."""

from collections.abc import Iterator

from dqlang.errors import counted
from planner.output.home import home_section
from planner.output.text import applied_rewrites, headline, page, paragraph, percent, relaxations, table
from planner.planning import Planned
from planner.rewrites import advise
from planner.rewrites.advice import Advice
from topology.analysis.fragments import Fragment
from topology.analysis.locality import Obstacle, describe
from topology.formats.profile import NO_KEY, ROUTE

_BALANCED = 0.85
"""A layout whose workers' mean load is this share of the highest counts as balanced."""
_HOT_SHARE = 0.1


def explanation(planned: Planned) -> str:
    fragments = sorted(planned.layout.fragments, key=lambda fragment: -planned.layout.work[fragment.name])
    whole = [_obstacles(planned, fragment) for fragment in fragments if fragment.queues and not fragment.is_local]
    other = "other fragment" if planned.plan.home else "fragment"
    return page(
        [
            headline(planned),
            paragraph(_bottleneck(planned)),
            home_section(planned),
            *(["These fragments cannot be partitioned:", *whole] if whole else [f"Every {other} can be partitioned."]),
            _keys(planned, [fragment for fragment in fragments if fragment.keys]),
            _races([fragment for fragment in fragments if fragment.races]),
            *map(paragraph, _hot_keys(planned)),
            *map(paragraph, _schedules(planned)),
            *([applied_rewrites(planned)] if planned.form.applied else _advice(planned)),
        ]
    )


def _bottleneck(planned: Planned) -> str:
    layout = planned.layout
    if not layout.busiest:
        return "There is no bottleneck: no queue is fed."
    group = planned.plan.group(max(layout.loads, key=lambda name: max(layout.loads[name])))
    worker = layout.loads[group.name].index(layout.busiest)

    def load_there(fragment: Fragment) -> float:
        placement = layout.placement_of(fragment)
        is_there = (placement.partition % group.workers == worker) if placement.spread == "fixed" else 1 / group.workers
        return layout.work[fragment.name] * is_there * (placement.group == group.name)

    heaviest = max(layout.fragments, key=load_there)
    work = layout.work[heaviest.name]
    part = "the home task" if heaviest.is_home else f"the fragment {heaviest.name}"
    text = (
        f"Bottleneck: a worker of the group {group.name}, with {percent(layout.busiest, planned.baseline)} of one "
        f"worker's load. Its largest part is {part}{_costliest_rule(planned, heaviest)}."
    )
    if not heaviest.is_local and work:
        ceiling = planned.baseline / work
        return f"{text} It cannot be partitioned, so no number of workers gives a speed-up above {ceiling:.2f}."
    loads = [load for loads in layout.loads.values() for load in loads]
    is_balanced = sum(loads) >= _BALANCED * layout.busiest * planned.hosts
    return f"{text} The workers are evenly loaded, so more of them should help." if is_balanced else text


def _costliest_rule(planned: Planned, fragment: Fragment) -> str:
    measured = planned.profile.rules
    rules = [
        rule for name in fragment.queues for rule in planned.application.queues[name].rules if rule.name in measured
    ]
    if not rules or planned.is_estimated:
        return ""
    rule = max(rules, key=lambda rule: measured[rule.name].seconds)
    return f", whose costliest rule is {rule.name} ({percent(measured[rule.name].seconds, planned.baseline)})"


def _obstacles(planned: Planned, fragment: Fragment) -> str:
    share = percent(planned.layout.work[fragment.name], planned.baseline)
    heading = (
        f"{fragment.name}: {share} of the load, {counted(len(fragment.queues), 'queue')} ({', '.join(fragment.queues)})"
    )
    in_order = sorted(
        fragment.obstacles, key=lambda found: (at.file, at.line, at.column) if (at := found.position) else ()
    )
    if fragment.is_home and fragment.races:
        in_order.append(Obstacle("chains of rules that would race must share the home task, as shown below", "", None))
    return "\n".join([paragraph(heading), *(paragraph(_sentence(found), "  ") for found in in_order)])


def _sentence(obstacle: Obstacle) -> str:
    place = f"{obstacle.position.short}: " if obstacle.position else ""
    return f"{place}the rule {obstacle.rule} {obstacle.text}" if obstacle.rule else f"{place}{obstacle.text}"


def _keys(planned: Planned, fragments: list[Fragment]) -> str:
    rows = []
    for fragment in fragments:
        heading = [fragment.name, percent(planned.layout.work[fragment.name], planned.baseline)]
        for name in (name for name in fragment.queues if name in fragment.keys):
            rows.append([*heading, name, describe(fragment.keys[name])])
            heading = ["", ""]
    return f"These can, each queue by its key:\n\n{table(['Fragment', '>Load', 'Queue', 'Key'], rows)}" if rows else ""


def _races(fragments: list[Fragment]) -> str:
    def sentences(fragment: Fragment) -> Iterator[str]:
        unit = "key" if fragment.keys else "trigger"
        where = f"in one task for each {unit}" if fragment.is_local else "whole, in one task"
        yield paragraph(f"{fragment.name}: {where} ({', '.join(fragment.queues)})")
        yield from (paragraph(_sentence(Obstacle(str(race), "", race.position)), "  ") for race in fragment.races)

    heading = "These fragments keep chains of rules together that would otherwise race to a history:"
    return page([heading, *("\n".join(sentences(found)) for found in fragments)]).rstrip() if fragments else ""


def _hot_keys(planned: Planned) -> Iterator[str]:
    for name, usage in planned.profile.queues.items():
        key = planned.layout.fragmentation.key(name) if name in planned.application.queues else None
        if key and (counts := usage.keys.get(key.slicing or ROUTE)):
            hashed = max(counts, key=counts.__getitem__)
            if counts[hashed] > _HOT_SHARE * usage.count:
                share, what = percent(counts[hashed], usage.count), "no key" if hashed == NO_KEY else "the same key"
                yield f"Skew: {share} of the messages of {name} have {what}, and so share a partition."


def _schedules(planned: Planned) -> Iterator[str]:
    if schedules := planned.application.schedules.values():
        listed = ", ".join(f"{schedule.name} into {schedule.queue.name}" for schedule in schedules)
        advice = " The estimate gives their queues the load of any other; a profile has the real one."
        text = f"The task {planned.plan.scheduler} runs the schedules: {listed}."
        yield text + advice * planned.is_estimated


def _verdict(first: Advice) -> str:
    if not first.is_chosen:
        return "These rewrites apply, but none pays, so `planner plan --rewrite all` chooses none."
    return (
        f"With `planner plan --rewrite all` the speed-up is about {first.speedup:.2f}. The gain of a chosen "
        "rewrite is what it adds to the other chosen ones, and that of any other what it adds alone."
    )


def _advice(planned: Planned) -> Iterator[str]:
    ranked = advise(planned.form.application, planned.profile, planned.hosts)
    if allowed := [found for found in ranked if found.speedup is not None]:
        sites = [found for found in allowed if found.rewrite]
        yield paragraph(_verdict(allowed[0]))
        rows = ([one.name, "yes" * one.is_chosen, f"{one.gain:+.2f}", f"{one.speedup:.2f}"] for one in sites)
        yield table(["Rewrite", "Chosen", ">Gain", ">Speed-up alone"], rows)
        yield relaxations(found.rewrite for found in sites if found.rewrite)
    if refused := [paragraph(f"{found.name}: {found.refusal}", "  ") for found in ranked if found.speedup is None]:
        yield "\n".join(["Rewrites that do not apply:", *refused])
