"""`noisy_neighbour.py hip|cuda steady|restless COMMAND...`: someone else's job, which takes no lock.

It holds VRAM while COMMAND runs. A restless one keeps allocating and freeing the sizes that cases use.
"""

import random
import subprocess
import sys
import time

api, temper, *command = sys.argv[1:]
if api == "cuda":
    from cuda.bindings.runtime import cudaFree as free
    from cuda.bindings.runtime import cudaMalloc as allocate
else:
    from rocm.bindings.hip import hipFree as free
    from rocm.bindings.hip import hipMalloc as allocate

assert not allocate(1 << 30)[0]
chance = random.Random(0)
job = subprocess.Popen(command)
while temper == "restless" and job.poll() is None:
    _, buffer = allocate(chance.choice([1 << 29, 1 << 30]))
    time.sleep(chance.uniform(0.01, 0.3))
    free(buffer)
    time.sleep(chance.uniform(0.01, 0.3))
sys.exit(job.wait())
