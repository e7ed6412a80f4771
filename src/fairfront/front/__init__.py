"""Points, fronts and the choice among them. Nothing here knows how a model was found."""
