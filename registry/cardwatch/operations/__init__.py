"""The parts of the Registry, one for each kind of thing that an operator works with."""
