"""What a case is written in, whoever performs it: the calls, the checks and their symptoms."""
