"""fn:random-number-generator (Functions and Operators 4.9). Without a seed, the trigger and its time are the seed."""

from collections.abc import Sequence
from random import Random

from dqlang.context import Evaluation
from dqlang.functions.registry import function
from dqlang.functions.traits import Dependency
from dqlang.limits import check_items
from dqlang.xdm.atomic import Atomic, lexical
from dqlang.xdm.items import Function, Item, Map
from dqlang.xdm.sequence_types import FunctionType, parse_type

_GENERATOR = "map(xs:string, item())"


def _generator(seed: str | int) -> Map:
    source = Random(seed)
    number, next_seed, permutation_seed = source.random(), source.getrandbits(128), source.getrandbits(128)

    def permute(items: Sequence[Item]) -> Sequence[Item]:
        check_items(len(items))
        return Random(permutation_seed).sample(items, len(items))

    following = Function(lambda: [_generator(next_seed)], 0, signature=FunctionType((), parse_type(_GENERATOR)))
    return Map.of([("number", [number]), ("next", [following]), ("permute", [Function(permute, 1)])])


@function("fn:random-number-generator", returns=_GENERATOR, depends=Dependency.RANDOM)
@function("fn:random-number-generator", "xs:anyAtomicType?", returns=_GENERATOR, depends=Dependency.RANDOM)
def random_number_generator(evaluation: Evaluation, seed: Atomic | None = None) -> Map:
    if seed is not None:
        return _generator(lexical(seed))
    return _generator(f"{evaluation.now} {evaluation.message.id if evaluation.message else ''}")
