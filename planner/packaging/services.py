"""Finds the services that a deployed gateway would not serve."""

from dqlang import ast
from topology.model.application import Application


def loopback_services(application: Application) -> list[str]:
    """The services that admit anybody and are not public. A computed `public` may say "yes", so it counts as that."""

    def opens(option: ast.Option) -> bool:
        says_no = isinstance(option.value, ast.Literal) and str(option.value.value).strip() != "yes"
        return option.name in ("token", "callers") or (option.name == "public" and not says_no)

    services = application.services.values()
    return [service.name for service in services if not any(map(opens, service.declaration.options))]
