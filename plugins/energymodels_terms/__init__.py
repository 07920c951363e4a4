"""More energy terms, each written with the public names of energymodels alone."""
