import itertools
import re
import shlex

import pytest

from hip_regress._catalogue.catalogue import Catalogue
from hip_regress._catalogue.select import select
from hip_regress._cli import commands
from hip_regress._cli.commands import COMMANDS, parser_of
from hip_regress._cli.main import main


@pytest.fixture(scope="module")
def entries():
    return Catalogue().with_real()


@pytest.mark.parametrize("name", [*COMMANDS, ""])
def test_every_example_parses_and_names_what_exists(name, entries):
    examples = parser_of(name).examples if name else commands.EXAMPLES
    assert any(example.startswith(f"hip-regress {name}") for example in examples.values())
    for example in examples.values():
        program, command, *words = itertools.takewhile(lambda word: word not in "|>", shlex.split(example))
        given = vars(parser_of(command).read(words))
        assert program == "hip-regress"
        for named in filter(None, map(given.get, ("id", "case", "require", "exclude"))):
            assert select(entries, [named] if isinstance(named, str) else named)


@pytest.mark.parametrize("name", [*COMMANDS, ""])
def test_help_fits_80_columns_however_it_is_asked_for(name, ask, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    status, text = ask("help", *name.split())
    assert status == 0 and text.startswith(f"usage: hip-regress {name}") and "xamples:\n  # " in text
    assert max(map(len, text.splitlines())) <= 80
    try:
        main([*name.split(), "--help"])
    except SystemExit as end:
        assert end.code == 0
    assert capsys.readouterr().out == text


def test_alone_it_lists_the_commands_by_task_and_does_not_pass_for_a_success(ask):
    status, text = ask()
    assert status == 2 and re.findall(r"^  (\w+)  ", text, re.MULTILINE) == [*COMMANDS]
    assert "Test your own code:\n  check" in text


def test_usage_shows_the_users_command_and_the_stack_has_its_own_part(ask):
    for name, ending in {"exec": " -- COMMAND", "check": " -- COMMAND", "diagnose": " [-- COMMAND]"}.items():
        text = ask("help", name)[1]
        assert text.splitlines()[0].endswith(ending)
        assert "\n  --runtime" in text.partition("options that choose the stack:")[2]


@pytest.mark.parametrize(
    ("line", "runtimes", "command"),
    [
        ("--runtime 6.4.3 7.2.4 -- sh --runtime x -- y", "6.4.3 7.2.4", "sh --runtime x -- y"),
        ("--runtime 6.4.3 7.2.4 sh -c true", "6.4.3 7.2.4", "sh -c true"),
        ("--runtime=6.4.3 ./unbuilt -q", "6.4.3", "./unbuilt -q"),
        ("--runtime 6.4.3 --json ./unbuilt", "6.4.3", "./unbuilt"),
        ("--out sh sh --outer", "", "sh --outer"),
        ("--runtime 6.4.3 ./tree ./rocm.whl sh", "6.4.3 ./tree ./rocm.whl", "sh"),
    ],
)
def test_the_dashes_may_be_left_out(line, runtimes, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("tree", "sh"):
        (tmp_path / folder).mkdir()
    (tmp_path / "rocm.whl").touch(0o755)
    arguments = parser_of("check").read(line.split())
    assert (arguments.runtimes, arguments.rest) == (runtimes.split(), command.split())


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("exec python a.py --model llama", "as in: hip-regress exec -- python a.py --model llama"),
        ("exec --gpus 2 ./a --runtime=6.1.0", "as in: hip-regress exec --gpus 2 -- ./a --runtime=6.1.0"),
        ("diagnose ./a --help", "whether --help is for hip-regress or for ./a"),
        ("check --runtime 7.2.4 sh -- x", "as in: hip-regress check --runtime 7.2.4 -- sh -- x"),
        ("check --runtime 7.2.4 ./unbuilt -q", "put -- before COMMAND"),
        ("check --runtime 7.2.4 ./unbuilt", "name the program after --"),
        ("run IPC-001 -x", "put -- before PYTEST_ARGS"),
        ("bisect IPC-001 -- make", "takes nothing after --"),
        ("diagnose 4242", "give --pid 4242"),
        (f"diagnose {shlex.quote(__file__)}", "give --log"),
        ("rnu", "did you mean `hip-regress run`?"),
        ("help diagnos", "did you mean `hip-regress diagnose`?"),
        ("install 7.2.4", "did you mean `hip-regress runtimes --install`?"),
        ("IPC-001", "did you mean `hip-regress run IPC-001`?"),
        ("--runtime 7.2.4 run", "name a command before --runtime"),
        ("--model mi210 run", "name a command before --model"),
        ("--verison", "did you mean `hip-regress --version`?"),
        ("run --runtim 7.2.4", "did you mean --runtime?"),
        ("run --hip-runtime=7.2.4", "did you mean --runtime?"),
        ("hunt --ot found", "did you mean --out?"),
        ("exec --modle mi210 ./a", "did you mean --model?"),
        ("baseline old --out x", "did you mean --output?"),
        ("run vlm", "did you mean vllm?"),
        ("run vlm@0.21.0", "did you mean vllm@0.21.0?"),
        ("run --require sleep", "did you mean vllm-sleep?"),
        ("run --exclude ICP", "did you mean IPC?"),
        ("run ICP-001", "did you mean IPC-001?"),
        ("run 7.2.4", "goes after --runtime"),
        ("run VMM --runtime 6.4.3 7.2.4", "use `hip-regress matrix VMM --runtime 6.4.3 7.2.4 --out DIR`"),
        ("list xyzzy after free", "no reproducer mentions all of the words 'xyzzy after free'"),
        ("show IPC-999", "the last of the group IPC is IPC-0"),
        ("run all", "for every reproducer, name none"),
        ("run ./", "--cases DIR"),
        ("show hipMalloc", "`hip-regress list --call hipMalloc`"),
        ("list --runtime 6.1", "did you mean --release?"),
        ("run -j 4", "did you mean -n?"),
        ("show torch", "did you mean pytorch?"),
        ("list --group pol", "did you mean POOL?"),
        ("list --symptom hung", "did you mean hang?"),
        ("list --call hipIpcOpenHandle", "did you mean hipIpcOpenMemHandle?"),
        ("list --code 'invalid argumnet'", "did you mean invalid argument?"),
        ("doctor --model MI300", "did you mean mi300x?"),
        ("doctor --ipc-mode dma-buf", "did you mean dmabuf?"),
        ("exec --runtime 7.2.3 -- true", "did you mean 7.2.4?"),
        ("exec --runtime lastest -- true", "did you mean latest?"),
        ("diff 7.2.4 7,13", "did you mean 7.13?"),
        ("runtimes --install hipc", "did you mean hipcc?"),
        ("completion bsh", "did you mean bash?"),
        ("diff 7.2.4", "diff needs NEW; see `hip-regress help diff`"),
        ("gate a b c", "no use for c; usage: hip-regress gate"),
        ("run --out", "--out: expected one argument; see `hip-regress help run`"),
    ],
)
def test_a_mistake_gets_one_line_with_the_cure(line, cure, ask):
    status, said = ask(*shlex.split(line))
    assert status == 2 and said.count("\n") == 1 and cure in said


@pytest.mark.parametrize("line", ["zzz", "show zzz", "run --zzz", "run --model zzz", "show " + "x" * 999])
def test_nothing_is_suggested_for_what_is_like_nothing(line, ask):
    status, said = ask(*line.split())
    assert status == 2 and "did you mean" not in said and len(said) < 200
