"""`demaq broker`."""

from contextlib import suppress
from typing import Annotated

import typer

from demaq.cli.command_line import interrupt_once
from demaq.cli.options.folders import DataFolder, data_folder
from demaq.cli.options.serving import KAFKA_PORT
from demaq.cli.output.terminal import echo
from demaq.tools.broker import Broker


def broker(
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port on 127.0.0.1.")] = KAFKA_PORT,
    data: DataFolder = None,
) -> None:
    """Run a local Apache Kafka in the foreground."""
    interrupt_once()
    with suppress(KeyboardInterrupt), data_folder(data) as folder, Broker(folder, port) as kafka:
        echo(f"Kafka is ready on {kafka.bootstrap}")
        kafka.wait()
        raise typer.Exit(1)
