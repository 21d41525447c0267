"""Pure folds, one for each view. Nothing here touches Redis or reads a clock."""
