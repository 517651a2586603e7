"""The two commands. `demaq.py` and `planner.py` list their subcommands, which are in `commands`."""


def main() -> None:
    """Runs `demaq`. The imports are here so that `planner`, which is in this package too, does not load them."""
    from demaq.cli.command_line import run_command
    from demaq.cli.demaq import command

    run_command(command)
