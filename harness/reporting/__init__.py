"""From records to findings and figures."""
