"""What `simplify.py` tries on each node. A rule builds something simpler, or returns None."""

from collections.abc import Callable
from functools import cache

from fusegl.ir.builder import Builder
from fusegl.ir.graph import Node
from fusegl.ir.primitives import Cast, DynamicIota, Elementwise, Primitive, Reduce, View
from fusegl.passes.rules.algebra import cheaper_form
from fusegl.passes.rules.folding import fold_constants
from fusegl.passes.rules.patches import read_from_pair, read_through_update
from fusegl.passes.rules.proposal import Proposal
from fusegl.passes.rules.radii import compare_squares
from fusegl.passes.rules.slots import merge_slots
from fusegl.passes.rules.splitting import split_reduction
from fusegl.passes.rules.views import merge_views

__all__ = ["Proposal", "rules_for"]

Rule = Callable[[Builder, Proposal], Node | None]

# In the order in which they are tried, each with the primitives that it is about.
_RULES: dict[Rule, type | tuple[type, ...]] = {
    merge_views: View,
    merge_slots: DynamicIota,
    read_through_update: View,
    read_from_pair: View,
    split_reduction: Reduce,
    fold_constants: Primitive,
    cheaper_form: (Cast, Elementwise),
    compare_squares: Elementwise,
}


@cache
def rules_for(kind: type) -> list[Rule]:
    return [rule for rule, kinds in _RULES.items() if issubclass(kind, kinds)]
