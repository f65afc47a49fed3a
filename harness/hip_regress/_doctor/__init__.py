"""`hip-regress doctor`: can this machine give verdicts, and if not, what is the cure?"""
