"""Allocates fragments to groups and partitions, by a weighted graph of them. This is the paper's section 4.2."""

import enum

MAX_HOSTS = 256
MAX_PARTITIONS_PER_HOST = 16


class Strategy(enum.StrEnum):
    """A strategy is a way to allocate fragments: one of the paper's three heuristics, or their refinement."""

    REFINED = "refined"
    FIRST_FIT = "first-fit"
    BOND_ENERGY = "bond-energy"
    SPECTRAL = "spectral"
