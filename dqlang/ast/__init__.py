"""The syntax tree of `.dq` files and queries: frozen, typed, and with prefixes resolved.

The package exports every node of its modules, so that callers write `ast.Path` and a new node is declared only once.
"""

from dqlang.ast.base import *
from dqlang.ast.constructors import *
from dqlang.ast.declarations import *
from dqlang.ast.expressions import *
from dqlang.ast.flwor import *
from dqlang.ast.libraries import *
from dqlang.ast.tables import *
from dqlang.ast.types import *
from dqlang.ast.updates import *
