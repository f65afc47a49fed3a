import pytest

from hip_regress._diagnose.activity import cards_work


@pytest.mark.parametrize(
    ("loads", "works"),
    [(["0", "0"], False), (["0", "3"], True), (["0", None], None), ([None, "100"], True), ([], None)],
)
def test_cards_are_idle_only_if_each_says_so(tmp_path, loads, works):
    folders = [tmp_path / str(number) for number in range(len(loads))]
    for folder, load in zip(folders, loads, strict=True):
        folder.mkdir()
        if load:
            (folder / "gpu_busy_percent").write_text(f"{load}\n")
    assert cards_work(folders) is works
