"""The paper's section 4.3: for each group, the part of the application that it runs."""

import dataclasses
from collections.abc import Collection, Iterator, Sequence

from dqlang import ast
from dqlang.semantics.effects import builtin_use
from topology.formats.plan import Group, Plan
from topology.interfaces.registry import as_remote
from topology.model.application import ERRORS, Application
from topology.model.home import relations_from


def host_program(application: Application, plan: Plan, group: Group) -> ast.Program:
    """The group's queues and rules, and a gateway in place of each other queue that they name.

    A gateway keeps its schema, slicings and route, since the sender checks a message and finds its task. The home's
    group gets all relations and views, and any other group the relations that follow its queues.
    """
    return _Excerpt(application, plan, group).program()


class _Excerpt:
    def __init__(self, application: Application, plan: Plan, group: Group) -> None:
        self._application = application
        self._plan = plan
        self._held = frozenset(group.queues)
        self._symbols = application.symbols
        declarations = application.program.declarations
        self._routes = {found.queue.name: found for found in declarations if isinstance(found, ast.RouteDecl)}
        self._rules = {rule.name for name in group.queues for rule in application.queues[name].rules}
        self._definitions: set[int] = set()
        self._names: set[str] = set()
        # Every worker takes the same `--set`, so every host program declares all variables.
        roots: list[ast.Node] = [found for found in declarations if isinstance(found, ast.VariableDecl)]
        roots += (application.rules[name].declaration for name in sorted(self._rules))
        self._tables = self._needed_tables(roots, is_home=bool(plan.home and plan.home.group == group.name))
        tables = [table for table in application.tables.values() if table.name in self._tables]
        roots += (declaration for table in tables for declaration in table.declarations)
        sources = [queue for table in tables for queue in table.queues]
        fed = [queue for queue, table in application.changes_queues.items() if table in self._tables]
        self._include([ERRORS, *group.queues, *self._named_by(*roots), *sorted(sources), *fed])

    def program(self) -> ast.Program:
        program = self._application.program
        modules = tuple(
            dataclasses.replace(module, declarations=tuple(filter(None, map(self._kept, module.declarations))))
            for module in program.modules
        )
        errors = self._application.queues[ERRORS].declaration
        if ERRORS not in self._held and errors not in program.declarations:
            main = dataclasses.replace(modules[0], declarations=(*modules[0].declarations, self._queue(errors)))
            modules = (main, *modules[1:])
        return dataclasses.replace(program, modules=modules)

    def _needed_tables(self, roots: Sequence[ast.Node], *, is_home: bool) -> set[str]:
        """Outside the home, a relation of a copy makes its original keep a history, and a variable may name a table."""
        application = self._application
        if is_home or not application.tables:
            return set(application.tables)
        copies = (copy for name in self._held for copy in application.queues[name].copies)
        names = relations_from(application, self._held.union(copies))
        names += (name for root in roots for name in application.effects.of(root).tables_read if name)
        for name in names:
            names += (below for below in application.tables[name].inputs if below not in names)
        return set(names)

    def _include(self, names: list[str]) -> None:
        queues, slicings = self._application.queues, self._application.slicings
        while names:
            if (name := names.pop()) in self._names:
                continue
            self._names.add(name)
            if queue := queues.get(name):
                names += self._named_by(*filter(None, (self._queue(queue.declaration), self._routes.get(name))))
                names += (*queue.slicings, *queue.copies)
            elif slicing := slicings.get(name):
                declaration = slicing.declaration
                names += self._named_by(*filter(None, (declaration.require, *(m.value for m in declaration.members))))
                if self._names.isdisjoint(slicing.queues) and self._held.isdisjoint(slicing.queues):
                    names.append(slicing.queues[0])

    def _named_by(self, *roots: ast.Node) -> Iterator[str]:
        """The queues and slicings that these name. Notes the functions that they use."""
        used = [found for found in self._symbols.definitions(*roots) if id(found) not in self._definitions]
        self._definitions.update(map(id, used))
        for node in (node for part in (*roots, *used) for node in ast.walk(part)):
            if isinstance(node, ast.Ref):
                yield node.name
            elif isinstance(node, ast.QueueDecl) and node.attachments:
                yield node.attachments.name
            elif (use := builtin_use(node)) and use.name:
                yield use.name

    def _kept(self, declaration: ast.Declaration) -> ast.Declaration | None:
        match declaration:
            case ast.QueueDecl():
                return self._queue(declaration) if declaration.name in self._names else None
            case ast.SlicingDecl():
                return _restricted(declaration, self._names) if declaration.name in self._names else None
            case ast.RuleDecl():
                return declaration if declaration.name in self._rules else None
            case ast.RouteDecl():
                return declaration if declaration.queue.name in self._names else None
            case ast.BroadcastDecl():
                return declaration if declaration.queues[0].name in self._held else None
            case ast.RelationDecl() | ast.ViewDecl():
                return declaration if declaration.name in self._tables else None
            case ast.ClassDecl():
                return declaration
            case ast.Statement():  # Workers need no other kind, and the functions that it uses are left out.
                return None
            case ast.FunctionDecl():
                return declaration if id(declaration) in self._definitions else None
        return declaration

    def _queue(self, queue: ast.QueueDecl) -> ast.QueueDecl:
        if queue.changes_of and queue.changes_of.name not in self._tables:
            queue = dataclasses.replace(queue, changes_of=None)
        if queue.name in self._held:
            return queue
        remote = as_remote(queue, self._plan.placements[queue.name].group)
        return dataclasses.replace(remote, queue_class=None, retain=None, response=None)


def _restricted(slicing: ast.SlicingDecl, queues: Collection[str]) -> ast.SlicingDecl:
    return dataclasses.replace(slicing, members=tuple(m for m in slicing.members if m.queue.name in queues))
