"""Public names, by topic."""

from energymodels._public.bridges import *  # noqa: F403
from energymodels._public.cli import *  # noqa: F403
from energymodels._public.directed import *  # noqa: F403
from energymodels._public.fit import *  # noqa: F403
from energymodels._public.kinds import *  # noqa: F403
from energymodels._public.uses import *  # noqa: F403
