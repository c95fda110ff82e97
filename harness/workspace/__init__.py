"""Where things are stored, and the versioned records that the other packages exchange."""
