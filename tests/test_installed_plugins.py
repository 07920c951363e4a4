"""Separate packages, built and installed offline, and found by fresh processes."""

import os
import subprocess
import sys
import textwrap

import pytest

import energymodels as em

PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "{name}"
version = "1"
"""
MAGNETS = """
import math

import energymodels as em


@em.term(name="magnets.bond")
def bond(a, b, *, rate):
    return -math.exp(rate) * a * b


class HigherSpin(em.Discrete):
    kind = "magnets.higher_spin"
    spin: int

    def domain(self):
        return range(-self.spin, self.spin + 1)


class Redraw(em.Stepper):
    def __init__(self):
        super().__init__(self.sweep)

    def sweep(self, states, rng, *, model, beta):
        options = {"sampler": em.Gibbs(), "warmup": 0, "init": states, "beta": beta, "seed": rng}
        return em.sample(model, 1, **options).last
"""
# Each package's source and entry points.
PACKAGES = {
    "magnets": (
        MAGNETS,
        {
            "terms": '"magnets.bond" = "magnets:bond"',
            "units": '"magnets.higher_spin" = "magnets:HigherSpin"',
            "samplers": '"magnets.redraw" = "magnets:Redraw"',
        },
    ),
    "broken": ("import a_library_that_is_gone", {"terms": '"broken.bond" = "broken:bond"'}),
    "rival": ("bond = None", {"terms": '"magnets.bond" = "rival:bond"'}),
}


def python(*arguments, folder, path=()):
    paths = [*map(str, path), *map(os.path.abspath, sys.path)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def script(source, folder, *sites):
    return python("-c", textwrap.dedent(source), folder=folder, path=[folder / s for s in sites])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has "site" with the good and the broken package, "other" with the rival, and models."""
    folder, wheels = tmp_path_factory.mktemp("plugins"), {}
    for name, (source, offers) in PACKAGES.items():
        project = folder / "sources" / name
        project.mkdir(parents=True)
        (project / f"{name}.py").write_text(source)
        tables = [f'[project.entry-points."energymodels.{g}"]\n{e}' for g, e in offers.items()]
        (project / "pyproject.toml").write_text("\n".join([PROJECT.format(name=name), *tables]))
        python("-m", "hatchling", "build", "--target", "wheel", folder=project)
        (wheels[name],) = (project / "dist").glob("*.whl")
    install = ["-m", "pip", "install", "--no-index", "--no-deps", "--disable-pip-version-check"]
    python(*install, "--target", "site", wheels["magnets"], wheels["broken"], folder=folder)
    python(*install, "--target", "other", wheels["rival"], folder=folder)
    saving = """
        import energymodels as em
        from magnets import HigherSpin, bond

        x, s = HigherSpin("x", 4, spin=1, bias=em.Fixed(0.2)), em.Spin("s", 2)
        em.save(em.Model(bond(x[1:], x[:-1], rate=-0.5)), "both.em")
        em.save(em.Model(bond(s[0], s[1], rate=0.0)), "term.em")
    """
    script(saving, folder, "site")
    return folder


def test_a_fresh_process_loads_samples_and_trains_beside_a_broken_plugin(folder):
    using = """
        import sys
        import energymodels as em

        assert "magnets" not in sys.modules
        assert "broken.bond" in em.TERMS
        try:
            em.TERMS["broken.bond"]
        except em.PluginError as error:
            print(error)

        model = em.load("both.em")
        sampler = em.SAMPLERS["magnets.redraw"]()
        draws = em.sample(model, 1, n_chains=20_000, sampler=sampler, warmup=20, seed=0)
        assert em.verify_draws(draws, model).passed
        (name,) = set(model.parameters) - model.fixed
        start = model.with_parameters({name: 0.3})
        print(em.fit(start, draws["x"][:, 0], epochs=3, seed=0).model.parameters[name])
    """
    complaint, rate = script(using, folder, "site").splitlines()
    assert "'broken.bond' failed to load from broken:bond" in complaint
    assert "a_library_that_is_gone" in complaint
    assert float(rate) == pytest.approx(-0.5, abs=0.04)


@pytest.mark.parametrize(
    ("file", "missing"),
    [("term.em", "term 'magnets.bond'"), ("both.em", "unit 'magnets.higher_spin'")],
)
def test_without_the_package_loading_names_what_is_missing(folder, file, missing):
    with pytest.raises(ValueError, match=f"{missing} is not defined or installed"):
        em.load(folder / file)


def test_a_name_clash_is_an_error(folder):
    clashing = """
        import energymodels as em

        def same_name():
            class Mine(em.Count):
                kind = "magnets.higher_spin"

        for attempt in (lambda: em.load("term.em"), same_name):
            try:
                attempt()
            except ValueError as error:
                print(error)
    """
    installed, defined = script(clashing, folder, "site", "other").splitlines()
    assert "magnets:bond and rival:bond each have a term named 'magnets.bond'" in installed
    assert "__main__ and magnets:HigherSpin each have a unit named" in defined
