"""No bundle holds anything that the user's program was given."""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hip_regress._privacy import WITHHELD, public_variables

STORED = Path(__file__).parent.parent / "released/format_1/diagnosis"
VARIABLES = {"HIP_MIRROR": "https://me:s3cr3tB@example.org", "GPU_POOL": "s3cr3tC", "HSA_XNACK": "1"}
# It names its process and a thread after its arguments, and crashes in HIP.
PROGRAM = """
import ctypes, sys, threading, time
def take_name(name): ctypes.CDLL(None).prctl(15, name.encode())
threading.Thread(target=lambda: (take_name(sys.argv[2]), time.sleep(60)), daemon=True).start()
take_name(sys.argv[3])
password, hip = "s3cr3tD", ctypes.CDLL("libamdhip64.so")
hip.hipMalloc(ctypes.byref(ctypes.c_void_p()), 4096)
hip.hipStreamCreate(8)
"""
ARGUMENTS = "--api-key", "s3cr3tE", "s3cr3tF", "--token=s3cr3tG", "postgres://me:s3cr3tH@db/x", "-ps3cr3tI"


@pytest.fixture
def packed(ask, tmp_path):
    def pack(*words):
        status, said = ask("bundle", *words, "-o", tmp_path / "sent.tar.gz")
        assert status == 0, said
        with tarfile.open(tmp_path / "sent.tar.gz") as archive:
            files = {member.name: archive.extractfile(member).read().decode() for member in archive}
        assert not [name for name, text in files.items() if "s3cr3t" in name + text]
        return {name.partition("/")[2]: text for name, text in files.items()}

    return pack


def test_a_programs_diagnosis(hip_regress, packed, tmp_path):
    shell = "sh", "-c", ': s3cr3tA; "$@"; exit', "sh"
    command = "env", "KEY=s3cr3tJ", *shell, sys.executable, "-c", PROGRAM, *ARGUMENTS
    done = hip_regress(
        "diagnose", "--runtime", "6.3.3", "--out", tmp_path / "out", "--", *command, env=VARIABLES
    )
    assert "s3cr3tF crashes" in done.stdout, done.stdout + done.stderr
    files = packed(done.out)
    assert "process-1 crashes (SIGSEGV) in hipStreamCreate" in files["issue.md"]
    assert "\nHSA_XNACK=1 hip-regress rerun" in files["evidence/rerun.sh"]
    assert "'hip-regress diagnose --runtime=6.3.3 -- env'" in files["evidence/rerun.sh"]
    bare = subprocess.run(["sh", "-c", files["evidence/rerun.sh"]], capture_output=True, text=True)
    assert bare.returncode == 125 and "arguments were left out" in bare.stderr


def test_a_stored_diagnosis(packed):
    assert "s3cr3t" in (STORED / "diagnosis.json").read_text()
    files = packed(STORED)
    assert "libamdhip64" in files["evidence/stacks.txt"]
    assert json.loads(files["diagnosis.json"])["symptom"]["call"] == "hipStreamCreate"


def test_a_librarys_folder_is_left_out_though_it_has_a_space(packed, tmp_path):
    evidence = shutil.copytree(STORED, tmp_path / "out") / "evidence/evidence.json"
    record = json.loads(evidence.read_text())
    record["processes"][0]["libraries"].append("/data/our s3cr3t/plans/libmodel.so")
    record["processes"][0]["stacks"] += "    #9  (Python) /data/my s3cr3t/train.py:3 main\n"
    evidence.write_text(json.dumps(record))
    assert ".../train.py:3 main" in packed(tmp_path / "out")["evidence/stacks.txt"]


def test_a_logs_diagnosis(ask, packed, tmp_path):
    logged = "(s3cr3tA pid=7) :3:hip_module.cpp :58 : 1000 us: [pid:7 tid:0x7f] "
    (tmp_path / "log").write_text(
        f"{logged}hipModuleLoad ( 0x7ffd10000000, s3cr3tB.co )\n"
        f"{logged}hipModuleLoad: Returned hipErrorFileNotFound : \n"
        "HIP error: invalid argument, while fetching https://me:s3cr3tC@example.org\n"
        "run.sh: line 3: 7 Segmentation fault python serve.py --api-key s3cr3tD\n"
    )
    status, said = ask("diagnose", "--log", tmp_path / "log", "--out", tmp_path / "out")
    assert (status, [letter for letter in "ABCD" if f"s3cr3t{letter}" not in said]) == (1, [])
    assert "hipModuleLoad(0x7ffd10000000, ...) gives error 301" in packed(tmp_path / "out")["issue.md"]


def test_a_case_whose_program_repeats_what_it_was_given(hip_regress, write_cases, packed):
    cases = write_cases("""
        import json, os

        @reproducer("ACME-001")
        def test_it(workers):
            *arguments, value, line = json.loads(os.environ["WORDS"])
            script = 'read typed; echo "the usage: $* $OWN $INHERITED $typed"; exit 1'
            program = workers.run(["sh", "-c", script, "sh", *arguments], env={"OWN": value})
            program.send(line)
            program.wait()
    """)
    variables = {"WORDS": json.dumps([*ARGUMENTS, "s3cr3tK", "login s3cr3tL"]), "INHERITED": "s3cr3tM"}
    done = hip_regress("run", "ACME", "--cases", cases, env=VARIABLES | variables)
    assert "s3cr3tM" in (done.out / "ACME-001/output-program.txt").read_text()
    assert (
        f"the usage: {WITHHELD}"
        in packed(done.out, "ACME-001", "--cases", cases)["evidence/output-program.txt"]
    )


def test_rocms_own_settings_are_kept():
    settings = {
        "HIP_VISIBLE_DEVICES": "0,2",
        "HSA_OVERRIDE_GFX_VERSION": "11.0.0",
        "HSA_SCRATCH_SINGLE_LIMIT": "134217728",
        "HSA_CU_MASK": "0:0-15",
        "AMD_LOG_MASK": "0x7FFFFFFF",
        "ROCM_PATH": "/opt/rocm",
    }
    assert public_variables(settings) == settings


@settings(derandomize=True, max_examples=50)
@given(st.from_regex(r"[A-Za-z0-9_+]{16,40}", fullmatch=True), st.sampled_from(["{}", "0,{}", "/a?key={}"]))
def test_no_token_passes_for_a_setting(token, form):
    assert public_variables({"HIP_CACHE_DIR": form.format(token)}) == {"HIP_CACHE_DIR": WITHHELD}
