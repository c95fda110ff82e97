"""Running things: sweeps, finals, single runs, scoring on test, and recommending."""
