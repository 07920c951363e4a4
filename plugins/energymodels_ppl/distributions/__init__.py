"""The distributions that `sample` and `observe` take."""
