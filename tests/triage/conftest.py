import pytest

from hip_regress._cli.main import main


@pytest.fixture
def ask(capsys):
    """Runs a command that starts no worker in this process, which is quicker. Gives its status and output."""

    def run(*words):
        status = main([str(word) for word in words])
        output = capsys.readouterr()
        return status, output.out + output.err

    return run
