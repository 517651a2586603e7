"""Scenarios: XML files that send messages to an application and say what must come of them."""

from demaq.tools.scenarios.running import run_scenario

__all__ = ["run_scenario"]
