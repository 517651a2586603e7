"""Scenarios: XML files that send messages to an application and state the expected results."""

from demaq.tools.scenarios.running import run_scenario

__all__ = ["run_scenario"]
