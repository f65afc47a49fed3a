"""Which known bugs fit a failure: by its symptom, and by the triggers that the calls before it have met."""
