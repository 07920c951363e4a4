"""`Model.explain()`: what the library derives from a graph."""

import numpy as np

from energymodels.engine.plan import plan_for
from energymodels.exact import Solver
from energymodels.learning.choice import default_rule
from energymodels.model.family import classify
from energymodels.model.model import Model
from energymodels.model.target import Target

__all__ = ["explain"]


class _Text(str):
    """Text that a prompt or a notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def explain(model: Model) -> str:
    layout, plan = model.layout, plan_for(model)
    family = model.polynomial.derived(classify)
    n_learned = sum(v.size for name, v in model.parameters.items() if name not in model.fixed)
    units = (
        f"{group.size:,} {'hidden ' * group.hidden}{group.kind} {group.name!r}"
        for group in layout.groups
    )
    nothing = np.full((1, layout.n_features), np.nan)
    whole = Solver(Target(model, 1.0, nothing))
    clamped = Solver(Target(model, 1.0, np.where(layout.hidden[layout.unit_of], nothing, 0.0)))
    n_colours = len({stage.colour for stage in plan.stages})
    gibbs = (
        f"Gibbs over {n_colours} colours, with {len(plan.blocks.pairs):,} weights in dense blocks;"
        " cluster moves or tempering if its chains disagree"
    )
    lines = {
        "Family": f"{family.name} ({family.reason})",
        "Units": ", ".join(units) or "none",
        "Graph": f"{model.polynomial.adjacency.nnz // 2:,} edges, {n_learned:,} learnable numbers",
        "log Z, marginals": _exactness(whole),
        "Hidden given visible": _exactness(clamped) if layout.hidden.any() else "no hidden units",
        "Sampler": "independent exact draws" if whole.is_cheap else gibbs,
        "Learning": default_rule(model).describe(model),
    }
    return _Text("\n".join(f"{label + ':':<22}{text}" for label, text in lines.items()))


def _exactness(solver: Solver) -> str:
    return f"exact, by {solver}" if solver.is_cheap else f"estimated; exact would need {solver}"
