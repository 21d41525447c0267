"""One module for each page: what it asks the queries. How it looks is in the template of the same name."""
