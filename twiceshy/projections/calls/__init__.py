"""Reading a tool call and its error: what the call does, what it relies on, and what the error blames."""
