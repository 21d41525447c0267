"""Adapters between twiceshy and the agents, frameworks and files that people use."""
