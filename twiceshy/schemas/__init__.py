"""What twiceshy stores and exchanges: events, limits, errors and the codec."""
