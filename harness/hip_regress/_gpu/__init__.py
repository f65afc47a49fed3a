"""The steps that a case is written in, whoever performs them: a worker, a race thread or the C++ export."""
