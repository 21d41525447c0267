"""All that moves events from the log into the views: the projector step, the worker, replay."""
