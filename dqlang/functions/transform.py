"""`fn:transform`, which runs an XSLT stylesheet."""

from dqlang.context import Evaluation, StaticContext
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.xdm.items import Map

_DEPENDS = Dependency.FILES | Dependency.CLOCK | Dependency.UNREPEATABLE
"""A stylesheet may read the machine's clock, draw random numbers and call `generate-id`."""


@function("fn:transform", "map(*)", returns="map(*)", static=True, depends=_DEPENDS)
def transform(evaluation: Evaluation, static: StaticContext, options: Map) -> Map:
    from dqlang.xslt.calls import transforming  # An application without stylesheets starts without it.

    return transforming.transform(options, static.files.stylesheets)
