"""`budwood serve`: cameras, the HTTP API and the review console."""
