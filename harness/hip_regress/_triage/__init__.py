"""From a failure to a report: what is on record, which release changed it, and what to send upstream."""
