"""The HTTP API. Routes are thin: the work is done in the layers below."""
