"""The public calls: they check options, give rows their roles, and hand over to a method."""
