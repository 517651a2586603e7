"""Small stylesheets, and calls of `fn:transform` on them."""

from pathlib import Path

import demaq

ORDER = '<o>\n<l n="1">é &lt;&#13;</l> <l n="2"/></o>'


def stylesheet(version, body, top=""):
    """`body` is the template for `/`, if it is not `None`."""
    template = "" if body is None else f'<xsl:template match="/">{body}</xsl:template>'
    return (
        f'<xsl:stylesheet version="{version}" xmlns:xsl="http://www.w3.org/1999/XSL/Transform" '
        f'xmlns:xs="http://www.w3.org/2001/XMLSchema" exclude-result-prefixes="xs">{top}{template}</xsl:stylesheet>'
    )


def transformed(text, options="", result="string(?output)", source="."):
    """Saves the stylesheet in the current folder, and evaluates `result` on the map that it gives."""
    Path("main.xsl").write_text(text)
    entries = ", ".join(
        filter(None, ['"stylesheet-location": "main.xsl"', source and f'"source-node": {source}', options])
    )
    return demaq.xquery(f"let $source := . return transform(map {{ {entries} }}) ! ({result})", ORDER)
