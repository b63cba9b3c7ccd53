"""What `simplify.py` tries on each node. A rule builds something simpler, or returns None."""

from fusegl.passes.rules.algebra import cheaper_form
from fusegl.passes.rules.folding import fold_constants
from fusegl.passes.rules.patches import read_through_update
from fusegl.passes.rules.proposal import Proposal
from fusegl.passes.rules.slots import merge_slots
from fusegl.passes.rules.splitting import split_reduction
from fusegl.passes.rules.views import merge_views

__all__ = ["RULES", "Proposal"]

RULES = (merge_views, merge_slots, read_through_update, split_reduction, fold_constants, cheaper_form)
