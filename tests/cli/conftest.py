import pytest

from energymodels.cli import main


@pytest.fixture
def command(tmp_path, capsys, monkeypatch):
    """Run a command in an empty folder, check its exit code, and give what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, code=0):
        try:
            found = main(list(map(str, arguments)))
        except SystemExit as stop:
            found = stop.code
        output, errors = capsys.readouterr()
        assert found == code, errors
        lines = errors.splitlines(keepends=True)
        return output, "".join(line for line in lines if "compiling" not in line)

    return run
