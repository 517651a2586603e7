"""Stands in for a later release whose printer writes the same trees in other words."""

from dqlang.printer.expressions import Printer


def change_the_printer(monkeypatch):
    printed = Printer.expression
    monkeypatch.setattr(Printer, "expression", lambda *arguments: f"(: printed :) {printed(*arguments)}")
