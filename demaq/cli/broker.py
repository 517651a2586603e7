"""`demaq broker`."""

from contextlib import suppress
from typing import Annotated

import typer

from demaq.cli.folders import DataFolder, data_folder
from demaq.cli.options import interrupt_once
from demaq.cli.terminal import echo
from demaq.tools.broker import Broker

KAFKA_PORT = 9092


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
