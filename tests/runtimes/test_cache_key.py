import os
import shutil
import subprocess
import sys
from pathlib import Path

import yaml

from hip_regress import _follow, _runtimes
from hip_regress._cli import runtimes
from hip_regress._cli.main import main

GITLAB = Path(__file__).parents[2] / "ci/gitlab/hip-regress.yml"


def test_key_changes_with_any_cpp_source_the_pins_and_the_caches_path(tmp_path, monkeypatch, capsys):
    def key():
        assert main(["runtimes", "--cache-key"]) == 0
        return capsys.readouterr().out

    gpu = shutil.copytree(runtimes.VIRTUAL_GPU_SOURCE, tmp_path / "gpu")
    installer = shutil.copytree(Path(_runtimes.__file__).parent, tmp_path / "installer")
    monkeypatch.setattr(runtimes, "VIRTUAL_GPU_SOURCE", gpu)
    monkeypatch.setattr(_runtimes, "__file__", str(installer / "__init__.py"))
    follower = shutil.copytree(Path(_follow.__file__).parent, tmp_path / "follow") / "follower.cpp"
    keys = [key()]
    assert key() == keys[0]
    for file in (next(gpu.rglob("*.cpp")), next(gpu.rglob("*.h")), follower, *installer.glob("*.lock.json")):
        file.write_text(file.read_text() + "\n")
        keys.append(key())
    monkeypatch.setenv("HIP_REGRESS_CACHE", str(tmp_path / "cache"))
    assert len({*keys, key()}) == 7 and not (tmp_path / "cache").exists()


def test_gitlabs_job_keeps_a_current_cache_and_empties_an_outdated_one(tmp_path):
    script = yaml.safe_load(GITLAB.read_text())["hip-regress-merge-request"]["script"]
    preparation = "\n".join(script[: script.index("status=0")])
    cache = tmp_path / ".hip-regress-cache"
    variables = {"CI_PROJECT_DIR": tmp_path, "HIP_REGRESS_CACHE": cache}
    variables["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    for is_current in (False, True):
        (cache / "restored").mkdir(parents=True)
        cache.chmod(0o777)  # the Docker executor's umask is 0
        subprocess.run(["bash", "-ec", preparation], env=os.environ | variables, check=True)
        assert (cache / "restored").exists() == is_current and cache.stat().st_mode & 0o777 == 0o700
