"""The ways in which a label can be wrong. Each has one fix."""

KINDS = ("missing", "wrong class", "badly placed", "on nothing", "repeated")
MISSING, WRONG_CLASS, BADLY_PLACED, ON_NOTHING, REPEATED = range(len(KINDS))
OF_LABELS = (WRONG_CLASS, BADLY_PLACED, ON_NOTHING, REPEATED)  # those of a label that exists
