"""The declarations of library modules. Linking replaces each by the namespace declaration that it implies."""

from dqlang.ast.base import node
from dqlang.ast.declarations import Declaration


@node
class ModuleDecl(Declaration):
    """The head of a library module, `module namespace prefix = "uri"`."""

    prefix: str
    uri: str


@node
class ModuleImport(Declaration):
    """An import of library modules, `import module namespace prefix = "uri" at "file", …`."""

    prefix: str | None
    uri: str
    locations: tuple[str, ...]
