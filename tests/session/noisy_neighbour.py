"""`noisy_neighbour.py hip|cuda steady|restless|in-step COMMAND...`: someone else's job, which takes no lock.

It holds VRAM while COMMAND runs. A restless one keeps allocating and freeing the sizes that cases use.
One in step takes a fixed amount when a case allocates, and frees it when the case's workers are gone.
"""

import random
import subprocess
import sys
import time

api, temper, *command = sys.argv[1:]
if api == "cuda":
    from cuda.bindings.runtime import cudaFree as free
    from cuda.bindings.runtime import cudaMalloc as allocate
    from cuda.bindings.runtime import cudaMemGetInfo as memory_info
else:
    from rocm.bindings.hip import hipFree as free
    from rocm.bindings.hip import hipMalloc as allocate
    from rocm.bindings.hip import hipMemGetInfo as memory_info

assert not allocate(1 << 30)[0]
chance = random.Random(0)
idle, buffer, FIXED = memory_info()[1], None, 400 << 20
trigger = (1000 if api == "cuda" else 500) << 20  # a CUDA process takes 600 MiB by itself
job = subprocess.Popen(command)
while temper == "in-step" and job.poll() is None:
    used = idle - memory_info()[1]
    if buffer is None and used > trigger:
        _, buffer = allocate(FIXED)
    elif buffer is not None and used < FIXED + (16 << 20):
        free(buffer)
        buffer = None
    time.sleep(0.005)
while temper == "restless" and job.poll() is None:
    _, buffer = allocate(chance.choice([1 << 29, 1 << 30]))
    time.sleep(chance.uniform(0.01, 0.3))
    free(buffer)
    time.sleep(chance.uniform(0.01, 0.3))
sys.exit(job.wait())
