"""Changes to a model: teaching, answers, forgetting, and which frames to ask about."""
