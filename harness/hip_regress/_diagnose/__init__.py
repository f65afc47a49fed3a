"""From a program that misbehaves, or its log, to a symptom and the IDs that fit it."""
