"""One call of `fn:transform`, from its options to its map of results."""

from collections.abc import Mapping

from dqlang.errors import XQueryError
from dqlang.files.stylesheets import Stylesheet
from dqlang.xdm import nodes
from dqlang.xdm.items import Map
from dqlang.xdm.nodes import Document, Element
from dqlang.xslt import running
from dqlang.xslt.calls.options import TransformOptions
from dqlang.xslt.calls.values import items_from, markup_of
from dqlang.xslt.loading import stylesheet_from_text
from dqlang.xslt.protocol import BAD_OPTION, NO_PROCESSOR, Engine, Invocation

_OUTPUT_ATTRIBUTES_OF_1_0 = {
    *("method", "version", "encoding", "omit-xml-declaration", "standalone", "doctype-public", "doctype-system"),
    *("cdata-section-elements", "indent", "media-type"),
}


def transform(given: Map, loaded: Mapping[str, Stylesheet]) -> Map:
    """`loaded` holds the stylesheets that the calling file names."""
    options = TransformOptions(given)
    stylesheet, invocation = _stylesheet(options, loaded), options.invocation()
    version = options.get("xslt-version") or 1
    if version > 3:
        raise XQueryError(NO_PROCESSOR, f"there is no processor for XSLT {version}")
    engine = Engine.SAXON if version > 1 or _exceeds_1_0(options, invocation) else running.engine_for(stylesheet)
    response = running.run(engine, stylesheet, invocation, is_loaded=options.get("stylesheet-location") is not None)
    principal = {} if response.principal is None else {invocation.base_output_uri or "output": response.principal}
    results = [(key, items_from(values)) for key, values in (principal | response.secondary).items()]
    if post_process := options.get("post-process"):
        results = [(key, post_process.call([key], items)) for key, items in results]
    return Map.of(results)


def _stylesheet(options: TransformOptions, loaded: Mapping[str, Stylesheet]) -> Stylesheet:
    if (name := options.get("stylesheet-location")) is not None:
        if name not in loaded:
            problem = f'the stylesheet {name} is not loaded; write "stylesheet-location": "{name}" in this file'
            raise XQueryError(BAD_OPTION, problem)
        return loaded[name]
    if (node := options.get("stylesheet-node")) is None:
        return stylesheet_from_text(options.get("stylesheet-text"))
    if type(node) not in (Document, Element):
        raise XQueryError(BAD_OPTION, f"the stylesheet-node is of the kind {nodes.kind(node)}")
    return stylesheet_from_text(markup_of(node))


def _exceeds_1_0(options: TransformOptions, invocation: Invocation) -> bool:
    """Whether the call asks for what only later versions of XSLT have."""
    return bool(
        any(options.get(name) is not None for name in ("global-context-item", "initial-function"))
        or (invocation.selection is not None and options.get("source-node") is None)
        or invocation.static_params
        or invocation.template_params
        or invocation.delivery_format == "raw"
        or invocation.serialization_params.keys() - _OUTPUT_ATTRIBUTES_OF_1_0
    )
