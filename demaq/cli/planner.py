"""The `planner` command, and the table of its subcommands."""

from demaq.cli.command_line import new_command, run_command
from demaq.cli.commands import apply, plan

command = new_command(
    "Lay a Demaq application out on Kafka.", {"plan": plan.plan, "explain": plan.explain, "apply": apply.apply_plan}
)


def main() -> None:
    run_command(command)
