"""`Model.explain()`: what the library derives from a graph."""

import numpy as np

from energymodels.engine.plan import plan_for
from energymodels.exact import Solver
from energymodels.learning.choice import default_rule
from energymodels.model.directed import Directed
from energymodels.model.family import input_units
from energymodels.model.model import Model
from energymodels.model.target import Target

__all__ = ["explain"]


class _Text(str):
    """Text that a prompt or a notebook shows as it is, without quotes and escapes."""

    def __repr__(self) -> str:
        return str(self)


def explain(model: Model) -> str:
    layout = model.layout
    family, edges = model.classification, model.undirected().polynomial.adjacency.nnz // 2
    n_learned = sum(v.size for name, v in model.parameters.items() if name not in model.fixed)
    units = (
        f"{group.size:,} {'hidden ' * group.hidden}{group.kind} {group.name!r}"
        for group in layout.groups
    )
    lines = {
        "Family": f"{family.name} ({family.reason})",
        "Units": ", ".join(units) or "none",
        "Graph": f"{edges:,} edges, {n_learned:,} learnable numbers",
        **(_directed_methods(model) if isinstance(model, Directed) else _methods(model)),
        "Learning": default_rule(model).describe(model),
    }
    return _Text("\n".join(f"{label + ':':<22}{text}" for label, text in lines.items()))


def _methods(model: Model) -> dict[str, str]:
    layout, plan = model.layout, plan_for(model)
    # Only which units are known matters, and not their values.
    held = layout.to_features({name: x[None] for name, x in model.encoded_evidence.items()}, 1)
    nothing = np.where(input_units(layout)[layout.unit_of], 0.0, held)
    whole = Solver(Target(model, 1.0, nothing))
    clamped = Solver(Target(model, 1.0, np.where(layout.hidden[layout.unit_of], nothing, 0.0)))
    n_colours = len({stage.colour for stage in plan.stages})
    gibbs = (
        f"Gibbs over {n_colours} colours, with {len(plan.blocks.pairs):,} weights in dense blocks;"
        " cluster moves or tempering if its chains disagree"
    )
    return {
        "log Z, marginals": _exactness(whole),
        "Hidden given visible": _exactness(clamped) if layout.hidden.any() else "no hidden units",
        "Sampler": "independent exact draws" if whole.is_cheap else gibbs,
    }


def _directed_methods(model: Directed) -> dict[str, str]:
    top = _methods(model.top_model()) if model.top else {}
    try:
        posterior = _methods(model)["Hidden given visible"]
    except ValueError:  # Its normalisers cannot be written as terms.
        posterior = "estimated"
    bound = "a lower bound, by importance sampling from the recognition network"
    return {
        "log Z": f"the top's: {top['log Z, marginals']}" if top else "exact, by the chain rule",
        "Hidden given visible": posterior,
        "Likelihood": bound if posterior.startswith("estimated") else "as exact as log Z",
        "Sampler": "ancestral"
        + (f", below {top['Sampler']}" if top else ", with independent draws"),
    }


def _exactness(solver: Solver) -> str:
    return f"exact, by {solver}" if solver.is_cheap else f"estimated; exact would need {solver}"
