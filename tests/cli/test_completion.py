import re
import shlex
import shutil
import subprocess

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._cli.completion import script

# zsh completes only at a terminal. There Ctrl-A now lists the words, each between << and >>.
ZSHRC = """
autoload compinit; compinit -D -u; source ./script; zmodload zsh/complist
zstyle ':completion:*' verbose no
zstyle ':completion:*' list-colors lc= rc= ec='>>' {no,fi,di}='<<'
bindkey -e; bindkey '^A' list-choices; bindkey '^B' kill-whole-line
"""
# Each prints what Tab would offer at the end of a line.
ASKING = {
    "bash": "source {file}; read -ra COMP_WORDS <<< {line}_; COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1)); "
    'COMP_WORDS[-1]=${{COMP_WORDS[-1]%_}}; _shtab_hip_regress; printf "%s\\n" "${{COMPREPLY[@]}}"',
    "fish": "function hip-regress; end; source {file}; complete -C {line}",
    "zsh": "zmodload zsh/zpty; zpty z ZDOTDIR=. TERM=xterm zsh -di; zpty -w z {line}\x01\x02exit; zpty -r z",
}


@pytest.fixture(scope="module", params=ASKING)
def offered(request, tmp_path_factory, write_cases):
    shell, folder = request.param, tmp_path_factory.mktemp("completion")
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    cases = write_cases('@reproducer("ACME-001")\ndef test_it(worker): ...')
    (folder / "script").write_text(script(shell, Catalogue([cases])))
    (folder / ".zshrc").write_text(ZSHRC)
    (folder / "tonight").mkdir()
    (folder / "tonight.toml").touch()

    def ask(line):
        text = ASKING[shell].format(file="./script", line=shlex.quote(f"hip-regress {line}"))
        printed = subprocess.check_output([shell, "-c", text], cwd=folder, text=True, timeout=60)
        words = re.findall(r"<<([^>\s]+)" if shell == "zsh" else r"(?m)^\S+", printed)
        return {word.rstrip("/") for word in words}

    return ask


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("dia", "diagnose"),
        ("help bis", "bisect"),
        ("run --rocm-", "--rocm-version --rocm-log"),
        ("run --json IPC-001 vllm-s", "vllm-sleep"),
        ("run --require ACME-", "ACME-001"),
        ("show pool-001", "POOL-001"),
        ("check --runtime 6.4", "6.4.3"),
        ("exec --model mi35", "mi355x"),
        ("diff 7.2.4 7.13", "7.13"),
        ("gate toni", "tonight"),
        ("run --baseline toni", "tonight tonight.toml"),
        ("list --call hipIpcOpenMemH", "hipIpcOpenMemHandle"),
        ("runtimes --clear kern", "kernels"),
    ],
)
def test_tab_offers(offered, line, words):
    assert offered(line) == set(words.split())
